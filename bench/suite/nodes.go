package suite

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/warrenmq/warren/bench/internal/client"
	"github.com/warrenmq/warren/bench/internal/process"
	"github.com/warrenmq/warren/internal/admin"
)

const (
	clusterNodes = 3
	nodePorts    = 4
	memoryPoll   = 10 * time.Millisecond
)

// node is a server in a cluster.
type node struct {
	*server
	name           string
	clusterAddress string
	streamAddress  string
	api            *admin.Client
}

// nodes is a cluster.
type nodes []*node

// withCluster runs work on a new cluster of the usual size, which it then removes.
func (b *testbed) withCluster(ctx context.Context, flags []string, work func(nodes) error) error {
	return b.withNodes(ctx, clusterNodes, flags, work)
}

func (b *testbed) withNodes(ctx context.Context, size int, flags []string, work func(nodes) error) (err error) {
	root, err := os.MkdirTemp(b.dir, "warren-bench-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(root)) }()
	ports, err := freeEndpoints(size * nodePorts)
	if err != nil {
		return err
	}
	all, addresses := make(nodes, size), make([]string, size)
	for i := range all {
		if all[i], err = b.newNode(root, fmt.Sprint("n", i+1), ports[i*nodePorts:]); err != nil {
			return err
		}
		addresses[i] = all[i].clusterAddress
	}
	starts, starting := errgroup.WithContext(ctx)
	for _, n := range all {
		n.flags = append([]string{"--node-name", n.name, "--cluster-listen", n.clusterAddress, "--stream-listen", n.streamAddress,
			"--join", strings.Join(addresses, ","), "--cookie-file", filepath.Join(root, "cookie")}, flags...)
		defer n.kill()
		starts.Go(func() error { return n.start(starting) })
	}
	if err = starts.Wait(); err == nil {
		err = work(all)
	}
	if err != nil && ctx.Err() == nil {
		for _, n := range all {
			err = fmt.Errorf("%w\non %s:%s", err, n.name, n.logTail())
		}
	}
	return err
}

func (b *testbed) newNode(root, name string, ports []client.Endpoint) (*node, error) {
	clients, peers, operators := ports[0], ports[1], ports[2]
	api, apiErr := admin.NewClient("http://"+operators.Address, "", "")
	srv := &server{executable: b.executable, endpoint: clients, httpAddress: operators.Address, root: filepath.Join(root, name)}
	return &node{server: srv, name: name, clusterAddress: peers.Address, streamAddress: ports[3].Address, api: api}, errors.Join(apiErr, os.Mkdir(srv.root, 0o700))
}

func mapNodes[T any](all nodes, of func(*node) T) (values []T) {
	for _, n := range all {
		values = append(values, of(n))
	}
	return values
}

func (all nodes) urls() []string     { return mapNodes(all, (*node).url) }
func (all nodes) pids() []int        { return mapNodes(all, (*node).pid) }
func (all nodes) names() []string    { return mapNodes(all, func(n *node) string { return n.name }) }
func (all nodes) servers() []*server { return mapNodes(all, func(n *node) *server { return n.server }) }

// root is the directory that holds every node's.
func (all nodes) root() string { return filepath.Dir(all[0].root) }

// split returns the node with a name, or nil, and the others.
func (all nodes) split(name string) (named *node, others nodes) {
	i := slices.Index(all.names(), name)
	if i < 0 {
		return nil, all
	}
	return all[i], slices.Concat(all[:i], all[i+1:])
}

// usage is zero on a platform where it cannot be read.
func (all nodes) usage() []process.Usage {
	return mapNodes(all, func(n *node) process.Usage {
		usage, _ := n.usage()
		return usage
	})
}

// peakMemory returns the most anonymous memory that each node was seen with
// during work, which must not restart any.
func (all nodes) peakMemory(work func() error) ([]uint64, error) {
	peaks, done := make([]uint64, len(all)), make(chan error)
	go func() { done <- work() }()
	for ticks := time.Tick(memoryPoll); ; {
		for i, usage := range all.usage() {
			peaks[i] = max(peaks[i], usage.AnonymousBytes)
		}
		select {
		case err := <-done:
			return peaks, err
		case <-ticks:
		}
	}
}

// mostWritten returns the most bytes that one of the processes sent to storage
// during work, or zero if that cannot be read for them all.
func mostWritten(pids []int, work func() error) (most uint64, err error) {
	before, readable := make([]uint64, len(pids)), true
	for i, pid := range pids {
		before[i], err = process.Written(pid)
		readable = readable && err == nil
	}
	if err = work(); err != nil || !readable {
		return 0, err
	}
	for i, pid := range pids {
		after, err := process.Written(pid)
		if err != nil {
			return 0, err
		}
		most = max(most, after-before[i])
	}
	return most, nil
}
