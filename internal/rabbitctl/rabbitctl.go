// Package rabbitctl stands in for RabbitMQ's command-line tools in health checks and set-up scripts, with their
// output and exit codes. It calls the API through the control socket of the node that it runs beside.
package rabbitctl

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/warrenmq/warren/internal/admin"
)

// Programs are the names under which the binary does this.
var Programs = []string{"rabbitmqctl", "rabbitmq-diagnostics", "rabbitmq-queues", "rabbitmq-plugins", "rabbitmq-upgrade"}

// The exit codes, which are those of sysexits.h.
const (
	exitUsage       = 64
	exitData        = 65
	exitNoUser      = 67
	exitUnavailable = 69
	exitSoftware    = 70
	exitTimeout     = 75
)

// failure is an error with an exit code.
type failure struct {
	code int
	text string
}

func (f *failure) Error() string { return f.text }

// Streams are the process's.
type Streams struct {
	In       io.Reader
	Out, Err io.Writer
}

// command is one of RabbitMQ's.
type command struct {
	// least and most count its arguments.
	least, most int
	// waits has it tried again until it succeeds or its time is up, and offline has it run with no node.
	waits, offline bool
	run            func(*call) error
}

const many = 1 << 10

// options are the flags of all commands together.
type options struct {
	vhost, node, formatter, applyTo string
	description, tags, queueType    string
	priority, timeout               int
	quiet, silent, noHeaders        bool
	ifEmpty, ifUnused               bool
}

// call is one run of a command.
type call struct {
	options
	Streams
	ctx    context.Context
	args   []string
	client *admin.Client
}

// Run returns the exit code.
func Run(program string, args []string, streams Streams, dial func() (*admin.Client, error)) int {
	c := &call{Streams: streams}
	err := c.run(program, args, dial)
	if err == nil {
		return 0
	}
	_, _ = fmt.Fprintf(streams.Err, "Error:\n%v\n", err) // There is nowhere else to report it.
	if known, is := errors.AsType[*failure](err); is {
		return known.code
	}
	refusal, refused := errors.AsType[*admin.Error](err)
	switch {
	case !refused || refusal.Status == http.StatusServiceUnavailable:
		return exitUnavailable
	case refusal.Status == http.StatusInternalServerError:
		return exitSoftware
	}
	return exitData
}

func (o *options) flags() *pflag.FlagSet {
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.StringVarP(&o.vhost, "vhost", "p", "/", "")
	flags.StringVarP(&o.node, "node", "n", "", "")
	flags.StringVar(&o.formatter, "formatter", "", "")
	flags.StringVar(&o.applyTo, "apply-to", "all", "")
	flags.StringVar(&o.description, "description", "", "")
	flags.StringVar(&o.tags, "tags", "", "")
	flags.StringVar(&o.queueType, "default-queue-type", "", "")
	flags.IntVar(&o.priority, "priority", 0, "")
	flags.IntVarP(&o.timeout, "timeout", "t", 300, "")
	flags.BoolVarP(&o.quiet, "quiet", "q", false, "")
	flags.BoolVarP(&o.silent, "silent", "s", false, "")
	flags.BoolVar(&o.noHeaders, "no-table-headers", false, "")
	flags.BoolVarP(&o.ifEmpty, "if-empty", "e", false, "")
	flags.BoolVarP(&o.ifUnused, "if-unused", "u", false, "")
	// These say how to reach an Erlang node.
	flags.BoolP("longnames", "l", false, "")
	flags.Bool("offline", false, "")
	flags.Bool("online", false, "")
	flags.String("erlang-cookie", "", "")
	flags.StringP("pid", "P", "", "")
	return flags
}

func commandsOf(program string) map[string]command {
	if program == "rabbitmq-plugins" {
		return pluginCommands
	}
	all := maps.Clone(checkCommands)
	maps.Copy(all, setUpCommands)
	maps.Copy(all, listCommands)
	return all
}

func (c *call) run(program string, args []string, dial func() (*admin.Client, error)) error {
	flags, commands := c.flags(), commandsOf(program)
	if err := flags.Parse(args); err != nil || flags.NArg() == 0 {
		names := strings.Join(slices.Sorted(maps.Keys(commands)), ", ")
		return &failure{exitUsage, fmt.Sprintf("%v. This is Warren, whose %s has: %s", cmp.Or(err, errors.New("no command")), program, names)}
	}
	name := flags.Arg(0)
	chosen, known := commands[name]
	switch c.args = flags.Args()[1:]; {
	case !known:
		return &failure{exitUsage, fmt.Sprintf("This is Warren, which has no '%s %s', and nothing was done. Use: %s", program, name, replacementOf(name))}
	case len(c.args) < chosen.least || len(c.args) > chosen.most:
		return &failure{exitUsage, fmt.Sprintf("%s does not take %d arguments", name, len(c.args))}
	case c.formatter != "" && c.formatter != "table" && (c.formatter != "json" || !strings.HasPrefix(name, "list_")):
		return &failure{exitUsage, fmt.Sprintf("%s has no formatter %q in Warren", name, c.formatter)}
	}
	var cancel context.CancelFunc
	c.ctx, cancel = context.WithTimeout(context.Background(), time.Duration(c.timeout)*time.Second)
	defer cancel()
	return c.repeat(chosen, dial)
}

func (c *call) repeat(chosen command, dial func() (*admin.Client, error)) (err error) {
	for ticks := time.Tick(250 * time.Millisecond); ; {
		if err = nil; !chosen.offline {
			err = c.connect(dial)
		}
		if err == nil {
			err = chosen.run(c)
		}
		if err == nil || !chosen.waits {
			return err
		}
		select {
		case <-ticks:
		case <-c.ctx.Done():
			return &failure{exitTimeout, fmt.Sprintf("Gave up after %d s: %v", c.timeout, err)}
		}
	}
}

// connect refuses a node that is named and is not this one, so that a command never acts on another than was meant.
func (c *call) connect(dial func() (*admin.Client, error)) (err error) {
	if c.client, err = dial(); err != nil {
		return fmt.Errorf("the node is not running, or this user may not open its control socket: %w", err)
	}
	status, err := admin.Get[admin.ClusterStatus](c.ctx, c.client, "cluster")
	if err != nil {
		return err
	}
	if host := hostIn(c.node); host != "" && host != "localhost" && host != hostIn(status.Node) {
		return &failure{exitUsage, fmt.Sprintf("This is %s, and can reach no other node. Use warren with --url.", status.Node)}
	}
	c.node = status.Node
	return nil
}

// hostIn returns the first label of the host in a node's name.
func hostIn(node string) string {
	_, host, _ := strings.Cut(node, "@")
	return host[:strings.IndexAny(host+".", ".:")]
}

// say prints a line of a result.
func (c *call) say(format string, arguments ...any) {
	_, _ = fmt.Fprintf(c.Out, format+"\n", arguments...) // A closed pipe ends the process.
}

// announce prints what is about to be done, unless that is not wanted.
func (c *call) announce(format string, arguments ...any) {
	if !c.quiet && !c.silent && c.formatter != "json" {
		c.say(format+" ...", arguments...)
	}
}

// object is a JSON object.
type object map[string]json.RawMessage

func quoted(text string) json.RawMessage {
	raw, _ := json.Marshal(text) // Any text can be written.
	return raw
}

func (c *call) put(body object, path ...string) error {
	return admin.Put(c.ctx, c.client, body, path...)
}

func (c *call) send(method string, path ...string) error {
	_, err := c.client.Do(c.ctx, method, nil, path...)
	return err
}

// remove takes what is missing for removed, as RabbitMQ does.
func (c *call) remove(path ...string) error {
	if err := c.send(http.MethodDelete, path...); !isMissing(err) {
		return err
	}
	return nil
}

func isMissing(err error) bool {
	refusal, refused := errors.AsType[*admin.Error](err)
	return refused && refusal.Status == http.StatusNotFound
}

// replacementOf returns Warren's command for the subject that one of RabbitMQ's has in its name.
func replacementOf(name string) string {
	for _, pair := range [][2]string{
		{"federation", "federation"}, {"shovel", "shovels"}, {"connection", "connections"}, {"channel", "channels"}, {"consumer", "consumers"},
		{"binding", "bindings"}, {"exchange", "exchanges"}, {"permission", "permissions"}, {"polic", "policies"}, {"parameter", "parameters"},
		{"limit", "limits"}, {"user", "users"}, {"password", "users"}, {"vhost", "vhosts"}, {"member", "queues"}, {"quorum", "queues replicas"},
		{"queue", "queues"}, {"cluster", "cluster"}, {"check", "health"}, {"environment", "serve --check"},
	} {
		if strings.Contains(name, pair[0]) {
			return "warren " + pair[1] + " --help"
		}
	}
	if strings.HasPrefix(name, "stop") || name == "shutdown" {
		return "SIGTERM, which stops the node cleanly"
	}
	return "warren --help"
}
