package admin

import (
	"cmp"
	"fmt"
	"math"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/definitions"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/meta"
	"github.com/warrenmq/warren/internal/queue"
	"github.com/warrenmq/warren/internal/queue/fsm"
	"github.com/warrenmq/warren/segment"
)

const (
	defaultPageMessages = 50
	maxPageMessages     = 500
	defaultTruncate     = 4096
	maxSearchBytes      = 4096
)

// messageRoutes check the permissions on queues and exchanges themselves, as AMQP does.
var messageRoutes = []route{
	{"POST", "exchanges/{vhost}/{name}/publish", vhostMember, publishMessage},
	{"POST", "queues/{vhost}/{name}/get", vhostMember, getMessages},

	{"GET", "messages/{vhost}/{name}", vhostMember, browseMessages},
	{"POST", "messages/{vhost}/{name}/delete", vhostMember, actOnMessages(removal)},
	{"POST", "messages/{vhost}/{name}/move", vhostMember, actOnMessages(move)},
	{"POST", "messages/{vhost}/{name}/return", vhostMember, actOnMessages(homecoming)},
	{"POST", "messages/{vhost}/{name}/republish", vhostMember, actOnMessages(edit)},

	{"POST", "messages/{vhost}/{name}/release", vhostMember, actOnMessages(release)},
	{"GET", "messages/{vhost}/{name}/groups", vhostMember, listGroups},
	{"POST", "messages/{vhost}/{name}/replay", vhostMember, actOnHistory(broker.Replay)},
	{"POST", "messages/{vhost}/{name}/erase", vhostMember, actOnHistory(broker.Erase)},
	{"POST", "streams/{vhost}/{name}/start", vhostMember, startStream},
	{"DELETE", "streams/{vhost}/{name}/readers/{key}", vhostMember, forgetReader},
	{"GET", "backup", administrator, writeBackup},
	{"POST", "backup", administrator, restoreBackup},
}

// Message is one that is stored in a queue. Its times are Unix milliseconds.
type Message struct {
	ID       string `json:"id"`
	Position uint64 `json:"position"`
	// State is ready, unacked, retrying, delayed, dead-lettering or due, or history.
	State         string           `json:"state"`
	Exchange      definitions.Text `json:"exchange"`
	RoutingKey    definitions.Text `json:"routing_key"`
	Redelivered   bool             `json:"redelivered"`
	DeliveryCount uint32           `json:"delivery_count"`
	ArrivedAt     int64            `json:"arrived_at"`
	DueAt         int64            `json:"due_at,omitempty"`
	Replayed      bool             `json:"replayed,omitempty"`
	// Protocol is the one that it came by, unless that is AMQP 0-9-1. Its properties are shown as that would have them.
	Protocol string `json:"protocol,omitempty"`
	// One in the history left in the way that LeftAs names, at some time from LeftAfter to LeftAt.
	LeftAs      string      `json:"left_as,omitempty"`
	LeftAfter   int64       `json:"left_after,omitempty"`
	LeftAt      int64       `json:"left_at,omitempty"`
	Properties  Properties  `json:"properties"`
	HeaderTypes HeaderTypes `json:"header_types,omitempty"`
	Payload
}

var protocolNames = map[message.Format]string{message.FormatAMQP10: "AMQP 1.0", message.FormatStream: "stream", message.FormatOpaque: "stream"}

// MessagePage is part of a queue. Next is the cursor for the rest, or empty.
type MessagePage struct {
	Messages []Message `json:"messages"`
	Total    uint64    `json:"total"`
	Scanned  uint64    `json:"scanned"`
	Next     string    `json:"next"`
}

// holderKey names the path's queue, or with ?kind=exchange its exchange.
func (c *call) holderKey() (meta.Key, error) {
	switch kind := c.query.Get("kind"); kind {
	case "", "queue":
		return meta.QueueKey(c.path.vhost, c.path.name), nil
	case "exchange":
		return meta.ExchangeKey(c.path.vhost, c.path.name), nil
	default:
		return meta.Key{}, badRequest(fmt.Sprintf("kind is queue or exchange, not %.40q", kind))
	}
}

func inspectMessages(c *call, inspection broker.Inspection) (broker.Findings, error) {
	key, err := c.holderKey()
	if err != nil {
		return broker.Findings{}, err
	}
	precondition := func(holder meta.Entity) error {
		c.response.writer.Header().Set("ETag", versionOf(holder))
		return c.checkVersion(holder)
	}
	return c.broker.Inspector.InspectAs(c.rights.principal, key, inspection, precondition)
}

func parseMessageID(text string) (segment.MessageID, error) {
	id, ok := segment.ParseMessageID(text)
	if !ok {
		return 0, badRequest(fmt.Sprintf("%.40q is not a message's ID, such as 0:17", text))
	}
	return id, nil
}

// startAt has a query go on from a cursor, unless that is empty.
func startAt(query *queue.Query, cursor string) (err error) {
	cursor, ends, _ := strings.Cut(cursor, "~")
	for text := range strings.FieldsFuncSeq(ends, func(r rune) bool { return r == '~' }) {
		end, err := parseMessageID(text)
		if err != nil {
			return err
		}
		query.Ends = append(query.Ends, end)
	}
	if id, due, isTimed := strings.Cut(cursor, "@"); isTimed && query.Waiting {
		cursor = id
		query.FromDue, _ = strconv.ParseInt(due, 10, 64) // What is no number is the start.
	}
	if query.HasFrom = cursor != ""; query.HasFrom {
		query.From, err = parseMessageID(cursor)
	}
	return err
}

func nextOf(page queue.Page) string {
	switch {
	case !page.More:
		return ""
	case page.NextDue != 0:
		return fmt.Sprintf("%s@%d", page.Next, page.NextDue)
	}
	cursor := page.Next.String()
	for _, end := range page.Ends {
		cursor += "~" + end.String()
	}
	return cursor
}

func readMessageQuery(values url.Values) (query queue.Query, err error) {
	number := func(name string, unset, limit uint64) uint64 {
		n, failure := strconv.ParseUint(cmp.Or(values.Get(name), strconv.FormatUint(unset, 10)), 10, 64)
		if failure != nil || n > limit {
			err = badRequest(fmt.Sprintf("%s is a number from 0 to %d", name, limit))
		}
		return n
	}
	query = queue.Query{
		Offset: number("offset", 0, math.MaxInt64), Count: int(number("count", defaultPageMessages, maxPageMessages)),
		MaxBody: int(number("truncate", defaultTruncate, math.MaxInt32)), Search: []byte(values.Get("search")),
		Since: int64(number("since", 0, math.MaxInt64)), Until: int64(number("until", 0, math.MaxInt64)),
		History: values.Get("history") == "true" || values.Has("reason"), Waiting: values.Get("waiting") == "true",
	}
	if query.Waiting && (query.History || query.Offset > 0) {
		err = badRequest("waiting goes with neither history nor offset")
	}
	if values.Has("reason") && err == nil {
		query.How, err = parseEnding(values.Get("reason"))
	}
	if len(query.Search) > maxSearchBytes {
		err = badRequest(fmt.Sprintf("search has at most %d bytes", maxSearchBytes))
	}
	if values.Has("id") {
		query = queue.Query{Count: 1, MaxBody: -1, HasFrom: true, History: query.History}
		query.From, err = parseMessageID(values.Get("id"))
		return query, err
	}
	return query, cmp.Or(err, startAt(&query, values.Get("cursor")))
}

func browseMessages(c *call) error {
	values := c.request.URL.Query()
	query, err := readMessageQuery(values)
	if err != nil {
		return err
	}
	found, err := inspectMessages(c, broker.Inspection{Query: query})
	if err != nil {
		return err
	}
	page := MessagePage{Messages: make([]Message, len(found.Entries)), Total: found.Total, Scanned: found.Scanned, Next: nextOf(found.Page)}
	for i := range found.Entries {
		page.Messages[i] = describeMessage(&found.Entries[i], values.Get("kind") == "exchange")
	}
	if !values.Has("id") {
		return reply(c.response, http.StatusOK, page)
	} else if len(found.Entries) == 0 || found.Entries[0].ID != query.From {
		return &Error{http.StatusNotFound, "not_found", fmt.Sprintf("it holds no message %s", query.From)}
	}
	return reply(c.response, http.StatusOK, page.Messages[0])
}

func describeMessage(e *queue.Entry, delayed bool) Message {
	m := Message{
		ID: e.ID.String(), Position: e.Position, State: "ready", Exchange: definitions.Text(e.Exchange), RoutingKey: definitions.Text(e.RoutingKey),
		Redelivered: e.Delivered && e.Place != fsm.Unacked || e.Returns > 0, DeliveryCount: e.Returns, ArrivedAt: e.Time,
		Properties: propertiesOf(e.AMQP091()), Payload: payloadOf(e.Body, e.BodyBytes, false),
		Protocol: protocolNames[e.Format], Replayed: e.Replayed, LeftAs: e.Left.How.String(), LeftAfter: e.Left.After, LeftAt: e.Left.By,
	}
	m.HeaderTypes = m.Properties.headerTypes()
	switch {
	case e.Left.How.IsKept():
		m.State = "history"
	case e.Doomed && delayed:
		m.State = "due"
	case e.Doomed:
		m.State = "dead-lettering"
	case e.Place == fsm.Retrying:
		m.State, m.DueAt = "retrying", e.RetryAt
	case e.Place == fsm.Delayed:
		m.State, m.DueAt = "delayed", e.DueAt
	case e.Place == fsm.Unacked:
		m.State = "unacked"
	}
	if delayed {
		m.DueAt = e.Time + e.TTL
	}
	return m
}
