package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"os/signal"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/warrenmq/warren/internal/cli"
)

const maxDevNodes = 9

// devCluster is where a local cluster lives. Each node takes the next port from each base.
type devCluster struct {
	dir                                    string
	nodes, amqpPort, httpPort, clusterPort int
}

func newDevClusterCommand() *cobra.Command {
	var c devCluster
	cmd := &cobra.Command{
		Use: "dev-cluster", Short: "Run a cluster on this machine, for development", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := c.check(); err != nil {
				return err
			}
			ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
			defer stop()
			return c.run(ctx, cmd.OutOrStdout(), &prefixedLog{out: cmd.ErrOrStderr()})
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&c.dir, "dir", "warren-dev-cluster", "the directory for the cookie and each node's data")
	flags.IntVar(&c.nodes, "nodes", 3, "how many nodes to run")
	flags.IntVar(&c.amqpPort, "amqp-port", 5672, "the first node's AMQP port")
	flags.IntVar(&c.httpPort, "http-port", 15672, "the first node's HTTP port")
	flags.IntVar(&c.clusterPort, "cluster-port", 25672, "the first node's cluster port")
	return cmd
}

func (c devCluster) check() error {
	if c.nodes < 1 || c.nodes > maxDevNodes {
		return fmt.Errorf("--nodes is from 1 to %d, not %d", maxDevNodes, c.nodes)
	}
	flags, bases := []string{"--amqp-port", "--http-port", "--cluster-port"}, []int{c.amqpPort, c.httpPort, c.clusterPort}
	for i, base := range bases {
		if highest := math.MaxUint16 - c.nodes + 1; base < 1 || base > highest {
			return fmt.Errorf("%s is from 1 to %d, not %d", flags[i], highest, base)
		}
		for j, other := range bases[:i] {
			if max(base-other, other-base) < c.nodes {
				return fmt.Errorf("%s and %s overlap: each takes %d ports", flags[j], flags[i], c.nodes)
			}
		}
	}
	return nil
}

func loopback(port int) string { return "127.0.0.1:" + strconv.Itoa(port) }

// serveArguments start the node at an index.
func (c devCluster) serveArguments(index int, name string) []string {
	var join []string
	for i := range c.nodes {
		join = append(join, loopback(c.clusterPort+i))
	}
	return []string{
		"serve", "--" + supervisedFlag, "--log-format", "text", "--node-name", name,
		"--data-dir", filepath.Join(c.dir, name), "--cookie-file", filepath.Join(c.dir, "cookie"),
		"--amqp-listen", loopback(c.amqpPort + index), "--http-listen", loopback(c.httpPort + index),
		"--cluster-listen", join[index], "--cluster-advertise", join[index], "--join", strings.Join(join, ","),
	}
}

// run returns once every node has exited.
func (c devCluster) run(ctx context.Context, out io.Writer, log *prefixedLog) (err error) {
	var nodes []*devNode
	ready, exited := make(chan *devNode, c.nodes), make(chan *devNode, c.nodes)
	defer func() { stopDevNodes(nodes) }()
	for i := range c.nodes {
		name := "node" + strconv.Itoa(i+1)
		node, err := startDevNode(name, c.serveArguments(i, name), log, ready, exited)
		if err != nil {
			return fmt.Errorf("starting %s: %w", name, err)
		}
		nodes = append(nodes, node)
	}
	for starting, running := c.nodes, c.nodes; running > 0 && err == nil; {
		select {
		case <-ctx.Done():
			return nil
		case <-ready:
			if starting--; starting == 0 {
				err = c.announce(out, nodes)
			}
		case node := <-exited:
			if running--; ctx.Err() != nil {
				return nil // A terminal's Ctrl-C reaches the nodes too.
			} else if starting > 0 {
				return fmt.Errorf("%s exited before the cluster was ready (%s): its log is above", node.name, node.process.ProcessState)
			}
			log.print(node.name, fmt.Sprintf("exited (%s); nodes still running: %d", node.process.ProcessState, running))
		}
	}
	if err == nil {
		err = errors.New("every node has exited")
	}
	return err
}

func (c devCluster) announce(out io.Writer, nodes []*devNode) error {
	rows := [][]string{{"NODE", "PID", "AMQP", "HTTP"}}
	for i, node := range nodes {
		rows = append(rows, []string{node.name, strconv.Itoa(node.process.Process.Pid), "amqp://" + loopback(c.amqpPort+i), "http://" + loopback(c.httpPort+i)})
	}
	if err := cli.PrintRows(out, rows); err != nil {
		return err
	}
	_, err := fmt.Fprintf(out, "The cluster is ready, with its data in %s. Ctrl-C stops it.\n", cli.Printable(c.dir))
	return err
}
