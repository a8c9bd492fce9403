package cli

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"

	"github.com/spf13/cobra"

	"github.com/warrenmq/warren/internal/definitions"
	"github.com/warrenmq/warren/internal/repair"
)

// messageAction is [admin.MessageAction] with its properties as they came.
type messageAction struct {
	IDs             []string          `json:"ids,omitempty"`
	All             bool              `json:"all,omitempty"`
	Cursor          string            `json:"cursor,omitempty"`
	Queue           *definitions.Text `json:"queue,omitempty"`
	Exchange        *definitions.Text `json:"exchange,omitempty"`
	RoutingKey      *definitions.Text `json:"routing_key,omitempty"`
	Payload         *string           `json:"payload,omitempty"`
	PayloadEncoding string            `json:"payload_encoding,omitempty"`
	Properties      record            `json:"properties,omitzero"`
	Keep            bool              `json:"keep,omitempty"`
}

type messageOutcome struct {
	Count   uint64 `json:"count"`
	Skipped uint64 `json:"skipped"`
	Next    string `json:"next,omitempty"`
}

func addDestinationFlags(cmd *cobra.Command) {
	cmd.Flags().String("to-queue", "", "the queue that they go to")
	cmd.Flags().StringP("to-exchange", "x", "", "the exchange that routes them")
	cmd.Flags().String("routing-key", "", "with --to-exchange, the key in place of each message's own")
	cmd.MarkFlagsMutuallyExclusive("to-queue", "to-exchange")
	cmd.MarkFlagsMutuallyExclusive("to-queue", "routing-key")
}

func (a *messageAction) takeDestination(r *remote) {
	given := func(name string) *definitions.Text {
		if !r.Flags().Changed(name) {
			return nil
		}
		return new(definitions.Text(r.Flag(name).Value.String()))
	}
	a.Queue, a.Exchange, a.RoutingKey = given("to-queue"), given("to-exchange"), given("routing-key")
}

func actionCommand(verb, short, past string) *cobra.Command {
	var action messageAction
	cmd := messageCommand(verb+" QUEUE [ID...]", short, cobra.MinimumNArgs(1), func(q remoteQueue, ids []string) error {
		if action.All == (len(ids) > 0) {
			return errors.New("give either the messages' IDs, which warren messages list shows, or --all")
		}
		action.IDs = ids
		action.takeDestination(q.remote)
		return action.perform(q, verb, past)
	})
	cmd.Flags().BoolVar(&action.All, "all", false, "every message that no consumer holds")
	if verb == "move" {
		addDestinationFlags(cmd)
		cmd.MarkFlagsOneRequired("to-queue", "to-exchange")
	}
	return cmd
}

// perform repeats an action until the broker has been through the queue, and fails if it left any message.
func (a messageAction) perform(q remoteQueue, verb, past string) error {
	var total messageOutcome
	summary := func() string { return past + " " + repair.Count(total.Count, "message") }
	for progress := q.newTicker(); ; progress.report(summary() + " so far") {
		step, err := askWith[messageOutcome](q.remote, q.request(http.MethodPost, "messages", verb), a)
		if err != nil {
			if total.Count > 0 {
				q.PrintErrln(summary(), "before this error")
			}
			return err
		}
		total.Count, total.Skipped = total.Count+step.Count, total.Skipped+step.Skipped
		if a.Cursor = step.Next; a.Cursor == "" {
			break
		}
	}
	if err := printResult(q.remote, total, summary()); err != nil || total.Skipped == 0 {
		return err
	}
	return fmt.Errorf("skipped %s: %s", repair.Count(total.Skipped, "message"), skipReasons[verb])
}

var skipReasons = map[string]string{
	"release":   "gone, or not waiting",
	"delete":    "gone, or with a consumer",
	"move":      "gone, with a consumer, there already, unroutable, or refused by the destination",
	"republish": "gone, with a consumer, unroutable, or refused by the destination",
	"return":    "gone, with a consumer, not a dead letter, or its queue is missing or full",
}

func newEditCommand() *cobra.Command {
	var c content
	var action messageAction
	cmd := messageCommand("edit QUEUE ID", "Publish a changed copy of a message, to the same queue's tail unless told, and delete the original", cobra.ExactArgs(2),
		func(q remoteQueue, ids []string) error {
			action.IDs = ids
			if err := action.takeEdits(q, &c); err != nil {
				return err
			}
			return action.perform(q, "republish", "republished")
		})
	c.addFlags(cmd)
	addDestinationFlags(cmd)
	cmd.Flags().BoolVar(&action.Keep, "keep", false, "leave the original where it is")
	cmd.MarkFlagsOneRequired("body", "body-file", "property", "header", "to-queue", "to-exchange", "routing-key", "keep")
	return cmd
}

func (a *messageAction) takeEdits(q remoteQueue, c *content) (err error) {
	if a.takeDestination(q.remote); a.Queue == nil && a.Exchange == nil {
		if q.exchange {
			a.Exchange = new(definitions.Text(q.name))
		} else if a.RoutingKey != nil {
			return errors.New("--routing-key needs --to-exchange")
		} else {
			a.Queue = new(definitions.Text(q.name))
		}
	}
	if a.Payload, err = c.payload(q.remote); err != nil {
		return err
	} else if a.Payload != nil {
		a.PayloadEncoding = "base64"
	}
	if len(c.properties)+len(c.headers) == 0 {
		return nil
	}
	original, err := readMessages[record](q, url.Values{"id": a.IDs})
	if err == nil {
		a.Properties, err = c.over(original.object("properties"))
	}
	return err
}
