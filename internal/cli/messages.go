package cli

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/warrenmq/warren/internal/admin"
	"github.com/warrenmq/warren/internal/repair"
)

const (
	// pageMessages is the most that the API gives at once.
	pageMessages = 500
	// previewBytes of a body fit in a table, and briefBytes in a list as JSON.
	previewBytes, briefBytes = 60, 4096
)

func newMessagesCommand() *cobra.Command {
	return menu("messages", "Look into a queue without consuming it, and delete, move, edit or replay its messages",
		browseCommand("list QUEUE", "List a queue's messages, from its head", 1),
		browseCommand("search QUEUE TEXT", "List the messages with some text in their body, properties or routing key", 2),
		newShowMessageCommand(),
		actionCommand("delete", "Delete messages, or cancel delayed ones", "deleted"),
		actionCommand("move", "Move messages to a queue, or through an exchange", "moved"),
		actionCommand("return", "Send dead letters back to the queues that they died in", "returned"),
		actionCommand("release", "End the wait of messages that are delayed or retrying", "released"),
		newEditCommand(),
		newGroupsCommand(),
		historyCommand("replay", "Publish copies of messages from a queue's history, or from a stream", "replayed"),
		historyCommand("erase", "Destroy messages of a queue's history for good", "erased"))
}

// messageCommand is about the messages of the queue that its first argument names, or of an exchange that delays.
func messageCommand(use, short string, args cobra.PositionalArgs, run func(q remoteQueue, rest []string) error) *cobra.Command {
	var q remoteQueue
	cmd := remoteCommand(use, short, args, func(r *remote, args []string) error {
		q.remote, q.name = r, args[0]
		return run(q, args[1:])
	})
	cmd.Flags().BoolVar(&q.exchange, "delayed", false, "QUEUE is an exchange that delays, and the messages are those that it holds")
	return withLongTimeout(addVHostFlag(cmd, &q.vhost))
}

func readMessages[T any](q remoteQueue, query url.Values) (T, error) {
	request := q.request(http.MethodGet, "messages", "")
	if request.Query = query; q.exchange {
		query.Set("kind", "exchange")
	}
	return admin.Ask[T](q.ctx, q.client, request)
}

// messagePage is [admin.MessagePage] with its messages as they came.
type messagePage struct {
	Messages []record `json:"messages"`
	Total    uint64   `json:"total"`
	Scanned  uint64   `json:"scanned"`
	Next     string   `json:"next"`
}

type browsing struct {
	count, offset, truncate uint
	cursor, search          string
	period
	history, waiting bool
}

func browseCommand(use, short string, args int) *cobra.Command {
	var b browsing
	cmd := messageCommand(use, short, cobra.ExactArgs(args), func(q remoteQueue, rest []string) error {
		if len(rest) > 0 {
			if b.search = rest[0]; b.search == "" {
				return errors.New("the text to search for is empty")
			}
		}
		if b.count == 0 {
			return errors.New("--count is at least 1")
		} else if q.json && !q.Flags().Changed("truncate") {
			b.truncate = briefBytes
		}
		found, err := b.gather(q)
		if err != nil {
			return err
		}
		return b.print(q, found)
	})
	flags := cmd.Flags()
	flags.UintVarP(&b.count, "count", "n", 20, "at most this many")
	flags.UintVar(&b.offset, "offset", 0, "start this many messages from the head")
	flags.StringVar(&b.cursor, "cursor", "", "go on from where an earlier listing stopped")
	flags.UintVar(&b.truncate, "truncate", previewBytes, "show this many bytes of each body; with --json the default is 4096")
	flags.BoolVar(&b.history, "history", false, "the messages that have left the queue and are kept")
	flags.BoolVar(&b.waiting, "waiting", false, "the messages that are delayed or backing off, in order of due time")
	b.addFlags(cmd)
	cmd.MarkFlagsMutuallyExclusive("offset", "cursor")
	return cmd
}

// gather follows pages until it has enough messages, or the queue ends.
func (b browsing) gather(q remoteQueue) (messagePage, error) {
	found, progress := messagePage{Messages: []record{}, Next: b.cursor}, q.newTicker()
	for {
		query := url.Values{"count": {fmt.Sprint(min(b.count-uint(len(found.Messages)), pageMessages))}, "truncate": {fmt.Sprint(b.truncate)}}
		b.addTo(query)
		if b.search != "" {
			query.Set("search", b.search)
		}
		if b.history {
			query.Set("history", "true")
		}
		if b.waiting {
			query.Set("waiting", "true")
		}
		if found.Next != "" {
			query.Set("cursor", found.Next)
		} else {
			query.Set("offset", fmt.Sprint(b.offset))
		}
		page, err := readMessages[messagePage](q, query)
		if err != nil {
			return found, err
		}
		found = messagePage{append(found.Messages, page.Messages...), page.Total, found.Scanned + page.Scanned, page.Next}
		if found.Next == "" || uint(len(found.Messages)) >= b.count {
			return found, nil
		}
		progress.report(fmt.Sprintf("looked at %d of %s, and found %d", found.Scanned, repair.Count(found.Total, "message"), len(found.Messages)))
	}
}

func (b browsing) print(q remoteQueue, page messagePage) error {
	if q.json {
		return printIndented(q.OutOrStdout(), page)
	}
	when := "state arrived=arrived_at"
	switch {
	case q.exchange || b.waiting:
		when = "state due=due_at"
	case b.history || b.reason != "":
		when = "arrived=arrived_at left=left_at as=left_as"
	}
	for _, message := range page.Messages {
		spellTimes(message)
	}
	rows := tableOf(page.Messages, parseColumns("id "+when+" exchange routing-key=routing_key bytes=payload_bytes"))
	rows[0] = append(rows[0], "BODY")
	for i, message := range page.Messages {
		body := bodyOf(message)
		if size, _ := strconv.Atoi(message.text("payload_bytes")); size > len(body) {
			body += "…"
		}
		rows[i+1] = append(rows[i+1], body)
	}
	err := PrintRows(q.OutOrStdout(), rows)
	if page.Next != "" {
		q.PrintErrf("The queue has %s. For more, add --cursor %s\n", repair.Count(page.Total, "message"), Printable(page.Next))
	}
	return err
}

// spellTimes turns a message's milliseconds into dates.
func spellTimes(message record) {
	for _, field := range []string{"arrived_at", "due_at", "left_after", "left_at"} {
		if millis, err := strconv.ParseInt(message.text(field), 10, 64); err == nil {
			message[field] = json.RawMessage(strconv.Quote(time.UnixMilli(millis).UTC().Format(time.RFC3339)))
		}
	}
}

func bodyOf(message record) string {
	var payload string
	_ = json.Unmarshal(message["payload"], &payload) // None is an empty body.
	if body, err := base64.StdEncoding.DecodeString(payload); err == nil && message.text("payload_encoding") == "base64" {
		return string(body)
	}
	return payload
}

func newShowMessageCommand() *cobra.Command {
	var raw, history bool
	cmd := messageCommand("show QUEUE ID", "Show one message, whole", cobra.ExactArgs(2), func(q remoteQueue, rest []string) error {
		message, err := readMessages[record](q, url.Values{"id": rest, "history": {strconv.FormatBool(history)}})
		if err != nil {
			return err
		} else if q.json {
			return printIndented(q.OutOrStdout(), message)
		}
		body := bodyOf(message)
		if raw {
			return writeBody(q.OutOrStdout(), body)
		}
		spellTimes(message)
		delete(message, "payload")
		delete(message, "payload_encoding")
		return PrintRows(q.OutOrStdout(), slices.Concat(message.rows(""), [][]string{{}}, linesOf(body)))
	})
	cmd.Flags().BoolVar(&raw, "raw", false, "print only the body: byte for byte, unless to a terminal")
	cmd.Flags().BoolVar(&history, "history", false, "it has left the queue, and is kept")
	cmd.MarkFlagsMutuallyExclusive("raw", "json")
	return cmd
}

func writeBody(out io.Writer, body string) error {
	if writesToTerminal(out) {
		return PrintRows(out, linesOf(body))
	}
	_, err := io.WriteString(out, body)
	return err
}
