package rabbitmq

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sync/errgroup"
)

// Options say how to run a cluster, which may be of one node.
type Options struct {
	Installation
	Dir     string      // Receives the configuration, data and logs.
	EPMD    string      // A free loopback address.
	Nodes   []Addresses // One for each node.
	Plugins []string    // Such as rabbitmq_shovel.
	Config  string      // More lines of rabbitmq.conf.
	Erlang  string      // More flags for the Erlang machine.
}

// Addresses are free loopback addresses for a node.
type Addresses struct {
	AMQP, Distribution string
	HTTP               string // If not empty, the management plugin is on.
	Stream             string // If not empty, the stream plugin is on.
}

// Cluster is running nodes and their epmd.
type Cluster struct {
	Nodes []*Node
	epmd  *process
}

// Node is one RabbitMQ server.
type Node struct {
	Addresses
	dir, script string
	env         []string
	server      *process
}

// Start returns once every node has booted. The caller must Kill the cluster.
func Start(ctx context.Context, options Options) (*Cluster, error) {
	c := &Cluster{}
	err := c.configure(options)
	if err == nil {
		err = c.boot(ctx, options)
	}
	if err != nil {
		c.Kill()
		return nil, fmt.Errorf("start RabbitMQ %s: %w", options.Release, err)
	}
	return c, nil
}

func (c *Cluster) configure(o Options) (err error) {
	script, err := o.Find(serverScript)
	if err != nil {
		return err
	}
	if o.Dir, err = filepath.Abs(o.Dir); err != nil {
		return err
	}
	cookie := rand.Text()
	for _, addresses := range o.Nodes {
		n := &Node{Addresses: addresses, dir: filepath.Join(o.Dir, port(addresses.Distribution)), script: script}
		n.env = n.environment(o, cookie)
		c.Nodes = append(c.Nodes, n)
		if err := n.writeFiles(o, c.Nodes[0]); err != nil {
			return err
		}
	}
	return nil
}

func (c *Cluster) boot(ctx context.Context, o Options) (err error) {
	first := c.Nodes[0]
	// Erlang would otherwise start an epmd that outlives the cluster.
	if c.epmd, err = spawn(filepath.Join(o.erlang(), "bin", "epmd"), first.dir, first.env); err != nil {
		return err
	}
	if err := c.epmd.await(ctx, func() bool { return accepts(o.EPMD) }); err != nil {
		return err
	}
	if err := first.Start(ctx); err != nil {
		return err
	}
	joins, ctx := errgroup.WithContext(ctx)
	for _, n := range c.Nodes[1:] {
		joins.Go(func() error { return n.Start(ctx) })
	}
	return joins.Wait()
}

// Kill ends every process, and leaves the files.
func (c *Cluster) Kill() {
	for _, n := range c.Nodes {
		n.Kill()
	}
	c.epmd.kill()
}

// Start boots a node that is not running.
func (n *Node) Start(ctx context.Context) (err error) {
	if n.server, err = spawn(n.script, n.dir, n.env); err != nil {
		return err
	}
	return n.server.await(ctx, func() bool { return strings.Contains(n.server.log(), "Server startup complete") })
}

// Kill is kill -9.
func (n *Node) Kill() { n.server.kill() }

// Name returns the name by which the cluster knows the node.
func (n *Node) Name() string { return "rabbit" + port(n.Distribution) + "@localhost" }

// Dir returns the directory that has the node's data.
func (n *Node) Dir() string { return n.dir }

// PID returns the process of the node's Erlang machine.
func (n *Node) PID() int { return n.server.pid }

// URL returns the AMQP URL of the default user and vhost.
func (n *Node) URL() string { return "amqp://guest:guest@" + n.AMQP + "/" }

// HTTPURL returns the management API's URL, with the default user and no path.
func (n *Node) HTTPURL() string { return "http://guest:guest@" + n.HTTP }

func (n *Node) writeFiles(o Options, first *Node) error {
	config := []string{"listeners.tcp.1 = " + n.AMQP, "distribution.listener.interface = 127.0.0.1", "log.console = true", "log.file = false"}
	plugins := o.Plugins
	if n.HTTP != "" {
		config = append(config, "management.tcp.ip = 127.0.0.1", "management.tcp.port = "+port(n.HTTP))
		plugins = append([]string{"rabbitmq_management"}, plugins...)
	}
	if n.Stream != "" {
		config = append(config, "stream.listeners.tcp.1 = "+n.Stream)
		plugins = append([]string{"rabbitmq_stream"}, plugins...)
	}
	if n != first {
		config = append(config, "cluster_formation.peer_discovery_backend = classic_config",
			"cluster_formation.classic_config.nodes.1 = "+first.Name(), "cluster_formation.classic_config.nodes.2 = "+n.Name())
	}
	return errors.Join(
		os.MkdirAll(n.dir, 0o700),
		os.WriteFile(filepath.Join(n.dir, "rabbitmq.conf"), []byte(strings.Join(append(config, o.Config), "\n")+"\n"), 0o600),
		os.WriteFile(filepath.Join(n.dir, "plugins"), []byte("["+strings.Join(plugins, ",")+"].\n"), 0o600),
	)
}

// environment keeps RabbitMQ from the machine's own configuration and data.
func (n *Node) environment(o Options, cookie string) []string {
	return []string{
		"PATH=" + filepath.Join(o.erlang(), "bin") + ":" + os.Getenv("PATH"), "HOME=" + n.dir, "LANG=C.UTF-8",
		"ERL_ROOTDIR=" + o.erlang(), "ERL_EPMD_ADDRESS=127.0.0.1", "ERL_EPMD_PORT=" + port(o.EPMD),
		"RABBITMQ_NODENAME=" + n.Name(), "RABBITMQ_DIST_PORT=" + port(n.Distribution),
		"RABBITMQ_CONFIG_FILE=" + filepath.Join(n.dir, "rabbitmq.conf"),
		"RABBITMQ_ADVANCED_CONFIG_FILE=" + filepath.Join(n.dir, "advanced.config"),
		"RABBITMQ_CONF_ENV_FILE=" + filepath.Join(n.dir, "rabbitmq-env.conf"),
		"RABBITMQ_ENABLED_PLUGINS_FILE=" + filepath.Join(n.dir, "plugins"),
		"RABBITMQ_MNESIA_BASE=" + filepath.Join(n.dir, "data"),
		"RABBITMQ_LOG_BASE=" + filepath.Join(n.dir, "log"),
		// Busy waiting would take the cores from the clients and the other nodes.
		"RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS=+sbwt none +sbwtdcpu none +sbwtdio none -setcookie " + cookie + " " + o.Erlang,
		// The start script then becomes the server, which so dies with its parent.
		"RUNNING_UNDER_SYSTEMD=true",
	}
}

func port(address string) string { return address[strings.LastIndexByte(address, ':')+1:] }

func accepts(address string) bool {
	conn, err := net.Dial("tcp", address)
	return err == nil && conn.Close() == nil
}
