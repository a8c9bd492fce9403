package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"

	"github.com/spf13/cobra"

	"github.com/warrenmq/warren/internal/admin"
	"github.com/warrenmq/warren/internal/definitions"
	"github.com/warrenmq/warren/internal/textfile"
)

// maxLinkBytes is the most that the broker stores for a parameter.
const maxLinkBytes = 1 << 20

// linkComponent is the component of the parameters that define one kind of link.
type linkComponent string

// linkKey is a key of a definition that has a flag of its own.
type linkKey struct{ name, usage string }

// listing has the definitions, with their passwords hidden.
func (component linkComponent) listing(columns string) listing {
	return listing{route: "link-definitions/" + string(component), name: "name", perVHost: true, columns: "vhost name " + columns}
}

func (component linkComponent) setCommand(short string, keys ...linkKey) *cobra.Command {
	others := pairs{}
	cmd := remoteCommand("set NAME [JSON]", short, cobra.RangeArgs(1, 2), func(r *remote, args []string) error {
		value, err := readDefinition(r, args[1:])
		if err != nil {
			return err
		}
		maps.Copy(value, others)
		for _, key := range keys {
			if flag := r.Flag(key.name); flag.Changed {
				value[key.name], _ = json.Marshal(flag.Value.String()) // Any string can be written.
			}
		}
		return putLink(r, component, args[0], value)
	})
	cmd.Long = short + ". The definition is a JSON object with RabbitMQ's keys, to which the flags add.\n" +
		"With - for JSON it is read from standard input, which keeps passwords out of the list of processes."
	for _, key := range keys {
		cmd.Flags().String(key.name, "", key.usage)
	}
	cmd.Flags().Var(others, "arg", "any other key, which may be repeated; a value that is JSON, such as 5 or true, has that type")
	return inVHost(cmd)
}

// readDefinition never quotes its input, which may hold a password.
func readDefinition(r *remote, args []string) (value pairs, err error) {
	if len(args) == 0 {
		return pairs{}, nil
	}
	data := []byte(args[0])
	if args[0] == "-" {
		if data, err = io.ReadAll(io.LimitReader(r.stdin, maxLinkBytes+1)); err != nil {
			return nil, err
		}
	}
	if len(data) > maxLinkBytes {
		return nil, fmt.Errorf("a definition may take at most %d MiB", maxLinkBytes>>20)
	}
	data = textfile.Decode(data)
	if err = textfile.Check(data); err != nil {
		return nil, err
	}
	if json.Unmarshal(data, &value) != nil || value == nil {
		return nil, errors.New(`the definition must be a JSON object, such as '{"key": "value"}'`)
	}
	return value, nil
}

func putLink[T any](r *remote, component linkComponent, name string, value T) error {
	return admin.Put(r.ctx, r.client, map[string]T{"value": value}, "parameters", string(component), r.vhost(), name)
}

func (component linkComponent) deleteCommand(short string) *cobra.Command {
	cmd := remoteCommand("delete NAME", short, cobra.ExactArgs(1), func(r *remote, args []string) error {
		request := admin.Request{Method: http.MethodDelete, Path: []string{"parameters", string(component), r.vhost(), args[0]}}
		if discard, _ := r.Flags().GetBool("discard"); discard { // A set has no such flag.
			request.Query = url.Values{"discard": {"true"}}
		}
		_, err := r.client.Send(r.ctx, request)
		return err
	})
	if component != definitions.UpstreamSet {
		cmd.Flags().Bool("discard", false, "also delete the queue that buffers an exchange's messages for it, though it holds some")
	}
	return inVHost(cmd)
}

func newShovelsCommand() *cobra.Command {
	const shovel = linkComponent(definitions.Shovel)
	set := shovel.setCommand("Create or replace a shovel",
		linkKey{"src-uri", "the source broker; amqp:///VHOST is this one, and a bare amqp:// its vhost /"},
		linkKey{"src-queue", "the queue to take from"},
		linkKey{"src-exchange", "or the exchange to take from"},
		linkKey{"src-exchange-key", "the key to bind to that exchange with"},
		linkKey{"dest-uri", "the destination broker, likewise"},
		linkKey{"dest-queue", "the queue to publish to"},
		linkKey{"dest-exchange", "or the exchange to publish to"},
		linkKey{"dest-exchange-key", "the routing key to publish with, in place of the message's"},
		linkKey{"ack-mode", "on-confirm (the default), on-publish or no-ack; each waits for confirms"})
	show := remoteCommand("show NAME", "Show a shovel's status and definition", cobra.ExactArgs(1), func(r *remote, args []string) error {
		status, err := admin.Get[record](r.ctx, r.client, "shovels", "vhost", r.vhost(), args[0])
		if err != nil {
			return err
		}
		return printRecord(r, status)
	})
	restart := remoteCommand("restart NAME", "Make a shovel connect again now, or start one that was restored stopped", cobra.ExactArgs(1), func(r *remote, args []string) error {
		return r.delete("shovels", "vhost", r.vhost(), args[0], "restart")
	})
	return listing{route: "shovels", name: "name", perVHost: true, columns: "vhost name type state node forwarded rate=forwarded_details.rate error=reason"}.
		group("shovels", "List and change shovels", set, inVHost(show), shovel.deleteCommand("Stop and delete a shovel"), inVHost(restart))
}
