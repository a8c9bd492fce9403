package admin

import (
	"cmp"
	"encoding/json"
	"errors"
	"maps"
	"math"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/definitions"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/queue"
	"github.com/warrenmq/warren/internal/stats"
)

// This file is RabbitMQ's publish and get, which act as an AMQP client would.

// One get ends early at either limit.
const (
	maxGetMessages = 10_000
	maxGetBytes    = 64 << 20
)

// Publication is the body of a publish.
type Publication struct {
	RoutingKey      definitions.Text `json:"routing_key"`
	Properties      Properties       `json:"properties"`
	HeaderTypes     HeaderTypes      `json:"header_types,omitempty"`
	Payload         string           `json:"payload"`
	PayloadEncoding string           `json:"payload_encoding"`
}

// Published answers it.
type Published struct {
	Routed bool `json:"routed"`
}

// lastNack implements broker.Confirmer.
type lastNack struct{ *broker.Nack }

func (l *lastNack) Confirmed(_ uint64, nacks []broker.Nack) {
	if len(nacks) > 0 {
		l.Nack = new(nacks[len(nacks)-1])
	}
}

func (p *Publication) message(exchange string) (*message.Message, error) {
	body, err := decodePayload(p.Payload, p.PayloadEncoding)
	err = cmp.Or(err, p.Properties.giveTypes(p.HeaderTypes))
	properties, malformed := p.Properties.encode()
	m := &message.Message{Time: time.Now().UnixMilli(), Exchange: []byte(exchange), RoutingKey: []byte(p.RoutingKey), Properties: properties, Body: body}
	return m, cmp.Or(err, malformed, checkRoutingKey(string(p.RoutingKey)))
}

// publishMessage answers once the message is confirmed.
func publishMessage(c *call) error {
	asked, err := readObject[Publication](c, "routing_key", "properties", "payload", "payload_encoding")
	if err != nil {
		return err
	}
	m, err := asked.message(c.path.exchange())
	if err != nil {
		return err
	}
	session, err := c.session()
	if err != nil {
		return err
	} else if alarm := c.broker.Alarm(); alarm != "" {
		return &Error{http.StatusServiceUnavailable, "service_unavailable", "Publishing is blocked: " + alarm}
	}
	publisher, outcome := session.NewPublisher(), new(lastNack)
	publisher.Confirm(outcome)
	routed, err := publisher.Publish(m)
	if publisher.Await(); err != nil {
		return err
	}
	if outcome.Nack == nil {
		return reply(c.response, http.StatusOK, Published{routed})
	}
	if refusal, refused := errors.AsType[*broker.Error](outcome.Err); refused {
		return refusal
	}
	return badRequest("Unable to publish message. Check queue limits.")
}

// GetRequest is the body of a get. Scripts send its numbers as text too.
type GetRequest struct {
	Count    json.Number `json:"count"`
	AckMode  string      `json:"ackmode"`
	Encoding string      `json:"encoding"`
	Truncate json.Number `json:"truncate,omitempty"`
}

// GotMessage is one that a get delivered.
type GotMessage struct {
	Redelivered  bool             `json:"redelivered"`
	Exchange     definitions.Text `json:"exchange"`
	RoutingKey   definitions.Text `json:"routing_key"`
	MessageCount int              `json:"message_count"`
	Properties   listIfEmpty      `json:"properties"`
	Payload
}

// listIfEmpty is shown as RabbitMQ shows properties.
type listIfEmpty struct{ Properties }

func (l listIfEmpty) MarshalJSON() ([]byte, error) {
	if l.Properties == (Properties{}) {
		return []byte("[]"), nil
	}
	return json.Marshal(l.Properties)
}

// A look at a message brings it no nearer to a delivery limit.
var ackModes = map[string]queue.Outcome{
	"ack_requeue_true": queue.Release, "reject_requeue_true": queue.Release, "ack_requeue_false": queue.Ack, "reject_requeue_false": queue.Reject,
}

func (r *GetRequest) limits() (count, truncate int, err error) {
	count, badCount := strconv.Atoi(r.Count.String())
	truncate, badTruncate := strconv.Atoi(cmp.Or(r.Truncate.String(), strconv.Itoa(math.MaxInt32)))
	switch _, known := ackModes[r.AckMode]; {
	case badCount != nil || badTruncate != nil || count < 0 || truncate < 0:
		err = badRequest("count and truncate are whole numbers")
	case !known:
		err = badRequest("ackmode is one of " + strings.Join(slices.Sorted(maps.Keys(ackModes)), ", "))
	case r.Encoding != "auto" && r.Encoding != asBase64:
		err = badRequest("encoding is auto or base64")
	}
	return min(count, maxGetMessages), truncate, err
}

// describe reads as much of a delivery's body as is wanted, and releases it.
func (r *GetRequest) describe(d *queue.Delivery, left, truncate int) (m GotMessage, err error) {
	defer d.Large.Release()
	shown := d.Body[:min(len(d.Body), truncate)]
	if d.Large != nil {
		shown, err = d.Large.Prefix(int64(truncate))
	}
	return GotMessage{
		d.Redelivered, definitions.Text(d.Exchange), definitions.Text(d.RoutingKey), left, listIfEmpty{propertiesOf(d.AMQP091())},
		payloadOf(shown, d.BodySize(), r.Encoding == asBase64),
	}, err
}

func getMessages(c *call) error {
	asked, err := readObject[GetRequest](c, "ackmode", "count", "encoding")
	if err != nil {
		return err
	}
	count, truncate, err := asked.limits()
	if err != nil {
		return err
	}
	session, err := c.session()
	if err != nil {
		return err
	}
	got, size, meter := []GotMessage{}, 0, session.NewMeter()
	held := map[*broker.Queue][]queue.Held{}
	for found := true; found && err == nil && len(got) < count && size < maxGetBytes; {
		var kept queue.Delivery
		var left int
		found, err = session.Get(c.path.name, false, meter, func(from *broker.Queue, d *queue.Delivery, remaining int) {
			kept, left = queue.Delivery{Message: d.Clone(), Redelivered: d.Redelivered}, remaining
			held[from] = append(held[from], d.Held())
		})
		if found {
			var m GotMessage
			m, err = asked.describe(&kept, left, truncate)
			got, size = append(got, m), size+len(m.Payload.Payload)+len(kept.Properties)
		}
	}
	outcome := ackModes[asked.AckMode]
	if err != nil || c.request.Context().Err() != nil {
		outcome = queue.Release // Nobody will see them.
	}
	for from, deliveries := range held {
		meter.Count(from, stats.Get, len(deliveries))
		session.Settle(from, deliveries, outcome)
	}
	if err != nil {
		return err
	}
	return reply(c.response, http.StatusOK, got)
}
