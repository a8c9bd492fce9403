package suite

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/warrenmq/warren/bench/internal/client"
	"github.com/warrenmq/warren/internal/rabbitmq"
)

// kind is a kind of queue in a release of RabbitMQ.
type kind struct {
	name                 string
	release              rabbitmq.Release
	queueType, queueMode string
}

var (
	classic  = kind{"classic", rabbitmq.V4, "classic", ""}
	quorum   = kind{"quorum", rabbitmq.V4, "quorum", ""}
	lazy     = kind{"lazy", rabbitmq.V3, "classic", "lazy"}
	mirrored = kind{"mirrored", rabbitmq.V3, "classic", ""}

	allKinds    = []kind{classic, quorum, lazy, mirrored}
	singleKinds = []kind{classic, quorum, lazy}
)

const everyPeer = "all"

// PeerNames lists the peers that the suite installs and starts itself.
func PeerNames() []string {
	names := []string{everyPeer}
	for _, k := range allKinds {
		names = append(names, k.name)
	}
	return names
}

// peers is the brokers that Warren is to be compared with.
type peers struct {
	installed map[kind]rabbitmq.Installation
	foreign   []contestant // Those given by URL, which someone else runs.
}

// findPeers installs or reaches every peer, so that a missing one is reported before anything is measured.
func findPeers(ctx context.Context, names []string, progress io.Writer) (p peers, err error) {
	for _, name := range names {
		if slices.Contains(PeerNames(), name) {
			continue
		}
		c, err := foreignPeer(ctx, name)
		if err != nil {
			return p, err
		}
		p.foreign = append(p.foreign, c)
	}
	p.installed = map[kind]rabbitmq.Installation{}
	for _, k := range allKinds {
		if !slices.Contains(names, k.name) && !slices.Contains(names, everyPeer) {
			continue
		}
		if progress != nil {
			_, _ = fmt.Fprintf(progress, "%s: finding or installing RabbitMQ %s\n", k.name, k.release)
		}
		if p.installed[k], err = k.release.Install(ctx); err != nil {
			return p, err
		}
	}
	return p, nil
}

func foreignPeer(ctx context.Context, url string) (contestant, error) {
	endpoint, err := client.ParseURL(url)
	if err != nil {
		return contestant{}, fmt.Errorf("a peer is one of %s, or a URL: %w", strings.Join(PeerNames(), ", "), err)
	}
	c := contestant{peer: true, foreign: true, url: url}
	if strings.HasPrefix(url, "amqps:") {
		c.tlsURL = url
	}
	name, err := announcedName(ctx, url)
	if err != nil {
		return c, fmt.Errorf("reach the peer at %s: %w", endpoint.Redacted, err)
	}
	c.column = name + " at " + endpoint.Address
	return c, nil
}

func announcedName(ctx context.Context, url string) (name string, err error) {
	err = withConn(ctx, url, func(conn *client.Conn) error {
		name = plainText(conn.Broker())
		return nil
	})
	return name, err
}

// plainText keeps what a broker says from being taken for Markdown.
func plainText(text string) string {
	return strings.Map(func(r rune) rune {
		if r < ' ' || strings.ContainsRune("|<>[]`*\\", r) {
			return ' '
		}
		return r
	}, text)
}

// among returns those of the kinds that were asked for.
func (p peers) among(kinds ...kind) []kind {
	return slices.DeleteFunc(slices.Clone(kinds), func(k kind) bool { return p.installed[k].Prefix == "" })
}

// rabbitSetup is what a scenario needs of each RabbitMQ.
type rabbitSetup struct {
	nodes      int
	management bool
	streams    bool
	plugins    []string
	identity   *identity // If not nil, the node also listens for TLS.
}

// withRabbits runs work with a new RabbitMQ for each kind, which it then removes.
func (b *testbed) withRabbits(ctx context.Context, kinds []kind, setup rabbitSetup, work func([]*contestant) error) (err error) {
	const portsPerNode = 4
	root, err := os.MkdirTemp(b.dir, "warren-bench-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(root)) }()
	ports, err := freeEndpoints(len(kinds) * (setup.nodes*portsPerNode + 2)) // And epmd's, and one for TLS.
	if err != nil {
		return err
	}
	nextAddress := func() (address string) {
		address, ports = ports[0].Address, ports[1:]
		return address
	}
	rabbits := make([]*contestant, len(kinds))
	starts, starting := errgroup.WithContext(ctx)
	for i, k := range kinds {
		b.announce(fmt.Sprintf("start RabbitMQ %s for %s queues", k.release, k.name))
		c := &contestant{peer: true, queueType: k.queueType, queueMode: k.queueMode}
		options := setup.options(c, nextAddress)
		options.Installation, options.Dir, rabbits[i] = b.peers.installed[k], root, c
		defer c.killRabbit()
		starts.Go(func() error { return c.startRabbit(starting, k, options) })
	}
	if err := starts.Wait(); err != nil {
		return err
	}
	return work(rabbits)
}

func (setup rabbitSetup) options(c *contestant, nextAddress func() string) rabbitmq.Options {
	options := rabbitmq.Options{EPMD: nextAddress(), Plugins: setup.plugins}
	for range setup.nodes {
		addresses := rabbitmq.Addresses{AMQP: nextAddress(), Distribution: nextAddress()}
		if setup.management {
			addresses.HTTP = nextAddress()
		}
		if setup.streams {
			addresses.Stream = nextAddress()
			c.streamAddresses = append(c.streamAddresses, addresses.Stream)
		}
		options.Nodes = append(options.Nodes, addresses)
	}
	if setup.management { // Only its API is wanted, and statistics would slow the peer.
		options.Config = "management_agent.disable_metrics_collector = true\n"
	}
	if setup.identity != nil {
		address := nextAddress()
		options.Config, c.tlsURL = options.Config+setup.identity.config(address), setup.identity.url(address)
	}
	return options
}

func (c *contestant) startRabbit(ctx context.Context, k kind, options rabbitmq.Options) (err error) {
	if c.rabbit, err = rabbitmq.Start(ctx, options); err != nil {
		return err
	}
	for _, n := range c.rabbit.Nodes {
		c.nodeURLs, c.pids = append(c.nodeURLs, n.URL()), append(c.pids, n.PID())
	}
	c.url = c.nodeURLs[0]
	name, err := announcedName(ctx, c.url)
	if c.column = name + " " + k.name; err != nil || len(c.nodeURLs) == 1 {
		return err
	}
	return c.prepareRabbitCluster(ctx, k)
}

func (c *contestant) killRabbit() {
	if c.rabbit != nil {
		c.rabbit.Kill()
	}
}
