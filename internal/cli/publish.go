package cli

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"

	"github.com/spf13/cobra"

	"github.com/warrenmq/warren/internal/admin"
	"github.com/warrenmq/warren/internal/definitions"
)

// maxBodyBytes is the most that a broker takes in a message.
const maxBodyBytes = 128 << 20

// content is the flags that make or change a message.
type content struct {
	body, file          string
	properties, headers pairs
}

func (c *content) addFlags(cmd *cobra.Command) {
	c.properties, c.headers = pairs{}, pairs{}
	flags := cmd.Flags()
	flags.StringVar(&c.body, "body", "", "the body")
	flags.StringVar(&c.file, "body-file", "", "the `file` that has the body; - is standard input")
	flags.Var(c.properties, "property", "a property, such as content_type=text/plain or priority=5; may be repeated")
	flags.VarP(c.headers, "header", "H", "a header; may be repeated; a value that is JSON, such as 5 or true, has that type")
	cmd.MarkFlagsMutuallyExclusive("body", "body-file")
}

// payload is the body in base64, or nil if no flag gives one.
func (c *content) payload(r *remote) (*string, error) {
	source := io.Reader(r.stdin)
	switch {
	case r.Flags().Changed("body"):
		return new(base64.StdEncoding.EncodeToString([]byte(c.body))), nil
	case !r.Flags().Changed("body-file"):
		return nil, nil
	case c.file != "-":
		file, err := os.Open(c.file)
		if err != nil {
			return nil, err
		}
		defer func() { _ = file.Close() }() // It was only read.
		source = file
	}
	body, err := io.ReadAll(io.LimitReader(source, maxBodyBytes+1))
	if len(body) > maxBodyBytes {
		return nil, fmt.Errorf("a body has at most %d MiB", maxBodyBytes>>20)
	}
	return new(base64.StdEncoding.EncodeToString(body)), err
}

// over returns some properties with the flags' laid over them. A null takes one away.
func (c *content) over(base record) (_ record, err error) {
	merged, headers := record{}, record{}
	maps.Copy(merged, base)
	for name, value := range c.properties {
		// An id of 17, or an expiration of 60000, is text all the same.
		if !nonTextProperties[name] && value[0] != '"' && !isNull(name, value) {
			value, _ = json.Marshal(string(value)) // Any string can be written.
		}
		merged[name] = value
	}
	if len(c.headers) > 0 {
		maps.Copy(headers, merged.object("headers"))
		maps.Copy(headers, c.headers)
		maps.DeleteFunc(headers, func(name string, _ json.RawMessage) bool { return isNull(name, c.headers[name]) })
		merged["headers"], err = json.Marshal(headers)
	}
	maps.DeleteFunc(merged, isNull)
	return merged, err
}

var nonTextProperties = map[string]bool{"delivery_mode": true, "priority": true, "timestamp": true, "headers": true}

func isNull(_ string, value json.RawMessage) bool { return string(value) == "null" }

type publishing struct {
	RoutingKey      definitions.Text `json:"routing_key"`
	Properties      record           `json:"properties"`
	Payload         *string          `json:"payload"`
	PayloadEncoding string           `json:"payload_encoding"`
}

func newPublishCommand() *cobra.Command {
	var c content
	var exchange string
	cmd := remoteCommand("publish ROUTING-KEY", "Publish one persistent message: to a queue, unless --to-exchange is given", cobra.ExactArgs(1),
		func(r *remote, args []string) error {
			return publish(r, &c, cmp.Or(exchange, defaultExchange), args[0])
		})
	c.addFlags(cmd)
	cmd.Flags().StringVarP(&exchange, "to-exchange", "x", "", "the exchange")
	cmd.MarkFlagsOneRequired("body", "body-file")
	return inVHost(cmd)
}

func publish(r *remote, c *content, exchange, key string) (err error) {
	p := publishing{RoutingKey: definitions.Text(key), PayloadEncoding: "base64"}
	if p.Payload, err = c.payload(r); err != nil {
		return err
	}
	if p.Properties, err = c.over(record{"delivery_mode": json.RawMessage("2")}); err != nil {
		return err
	}
	result, err := askWith[record](r, admin.Request{Method: http.MethodPost, Path: []string{"exchanges", r.vhost(), exchange, "publish"}}, p)
	if err != nil {
		return explainRefusal(err, []string{exchange})
	} else if result.text("routed") != "true" {
		return errors.New("the message reached no queue, and was dropped")
	}
	return printResult(r, result, "published")
}

func askWith[Answer, Body any](r *remote, request admin.Request, body Body) (answer Answer, err error) {
	if request.Body, err = json.Marshal(body); err != nil {
		return answer, err
	}
	return admin.Ask[Answer](r.ctx, r.client, request)
}

type getting struct {
	Count    int    `json:"count"`
	AckMode  string `json:"ackmode"`
	Encoding string `json:"encoding"`
}

func newGetCommand() *cobra.Command {
	g := getting{AckMode: "ack_requeue_true", Encoding: "auto"}
	var ack, reject bool
	cmd := remoteCommand("get QUEUE", "Take messages from a queue's head, print them, and requeue them", cobra.ExactArgs(1), func(r *remote, args []string) error {
		if g.Count < 1 {
			return errors.New("--count is at least 1")
		} else if ack {
			g.AckMode = "ack_requeue_false"
		} else if reject {
			g.AckMode = "reject_requeue_false"
		}
		messages, err := askWith[[]record](r, admin.Request{Method: http.MethodPost, Path: []string{"queues", r.vhost(), args[0], "get"}}, g)
		if err != nil {
			return err
		} else if r.json {
			return printIndented(r.OutOrStdout(), messages)
		}
		return PrintRows(r.OutOrStdout(), tableOf(messages, parseColumns("exchange routing-key=routing_key redelivered properties encoding=payload_encoding body=payload")))
	})
	cmd.Long = cmd.Short + ".\n\nThis counts as a delivery. To look without one, use warren messages list."
	cmd.Flags().IntVarP(&g.Count, "count", "n", 1, "at most this many")
	cmd.Flags().BoolVar(&ack, "ack", false, "remove them from the queue")
	cmd.Flags().BoolVar(&reject, "reject", false, "reject them, which dead-letters or drops them")
	cmd.MarkFlagsMutuallyExclusive("ack", "reject")
	return inVHost(cmd)
}
