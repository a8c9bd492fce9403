package admin

import (
	"cmp"
	"encoding/json"
	"math"
	"strconv"

	"github.com/warrenmq/warren/internal/definitions"
	"github.com/warrenmq/warren/internal/stats"
)

// Rate is how fast a figure has lately changed, per second.
type Rate struct {
	Rate float64 `json:"rate"`
	past *Samples
}

// MarshalJSON always writes a decimal point, as RabbitMQ does and typed readers expect.
func (r Rate) MarshalJSON() ([]byte, error) {
	out := appendDecimal(append(make([]byte, 0, 24), `{"rate":`...), r.Rate)
	if r.past == nil {
		return append(out, '}'), nil
	}
	samples, err := json.Marshal(r.past.Samples)
	out = appendDecimal(append(out, `,"avg":`...), r.past.Average)
	out = appendDecimal(append(out, `,"avg_rate":`...), r.past.AverageRate)
	return append(append(append(out, `,"samples":`...), samples...), '}'), err
}

func appendDecimal(out []byte, value float64) []byte {
	if value == math.Trunc(value) {
		return strconv.AppendFloat(out, cmp.Or(value, 0), 'f', 1, 64) // Or turns -0 into 0.
	}
	return strconv.AppendFloat(out, value, 'f', -1, 64)
}

func rateOf(perSecond float64) Rate { return Rate{Rate: math.Round(perSecond*10) / 10} }

func counted(c stats.Counter) (uint64, Rate) { return c.Count, rateOf(c.Rate) }

// MessageStats counts what has happened to messages.
type MessageStats struct {
	Publish                 uint64 `json:"publish"`
	PublishDetails          Rate   `json:"publish_details"`
	Confirm                 uint64 `json:"confirm"`
	ConfirmDetails          Rate   `json:"confirm_details"`
	ReturnUnroutable        uint64 `json:"return_unroutable"`
	ReturnUnroutableDetails Rate   `json:"return_unroutable_details"`
	DropUnroutable          uint64 `json:"drop_unroutable"`
	DropUnroutableDetails   Rate   `json:"drop_unroutable_details"`
	Deliver                 uint64 `json:"deliver"`
	DeliverDetails          Rate   `json:"deliver_details"`
	DeliverNoAck            uint64 `json:"deliver_no_ack"`
	DeliverNoAckDetails     Rate   `json:"deliver_no_ack_details"`
	Get                     uint64 `json:"get"`
	GetDetails              Rate   `json:"get_details"`
	GetNoAck                uint64 `json:"get_no_ack"`
	GetNoAckDetails         Rate   `json:"get_no_ack_details"`
	GetEmpty                uint64 `json:"get_empty"`
	GetEmptyDetails         Rate   `json:"get_empty_details"`
	DeliverGet              uint64 `json:"deliver_get"`
	DeliverGetDetails       Rate   `json:"deliver_get_details"`
	Redeliver               uint64 `json:"redeliver"`
	RedeliverDetails        Rate   `json:"redeliver_details"`
	Ack                     uint64 `json:"ack"`
	AckDetails              Rate   `json:"ack_details"`
}

// messageStatsOf returns nil until something has happened, as RabbitMQ leaves the key out till then.
func messageStatsOf(m *stats.Messages) *MessageStats {
	if *m == (stats.Messages{}) {
		return nil
	}
	s := new(MessageStats)
	s.Publish, s.PublishDetails = counted(m[stats.Publish])
	s.Confirm, s.ConfirmDetails = counted(m[stats.Confirm])
	s.ReturnUnroutable, s.ReturnUnroutableDetails = counted(m[stats.ReturnUnroutable])
	s.DropUnroutable, s.DropUnroutableDetails = counted(m[stats.DropUnroutable])
	s.Deliver, s.DeliverDetails = counted(m[stats.Deliver])
	s.DeliverNoAck, s.DeliverNoAckDetails = counted(m[stats.DeliverNoAck])
	s.Get, s.GetDetails = counted(m[stats.Get])
	s.GetNoAck, s.GetNoAckDetails = counted(m[stats.GetNoAck])
	s.GetEmpty, s.GetEmptyDetails = counted(m[stats.GetEmpty])
	s.DeliverGet, s.DeliverGetDetails = counted(m.DeliverGet())
	s.Redeliver, s.RedeliverDetails = counted(m[stats.Redeliver])
	s.Ack, s.AckDetails = counted(m[stats.Ack])
	return s
}

// Depth is the messages in a queue, or in several.
type Depth struct {
	Messages        int  `json:"messages"`
	MessagesDetails Rate `json:"messages_details"`
	Ready           int  `json:"messages_ready"`
	ReadyDetails    Rate `json:"messages_ready_details"`
	Unacked         int  `json:"messages_unacknowledged"`
	UnackedDetails  Rate `json:"messages_unacknowledged_details"`
	Retrying        int  `json:"messages_retrying"`
	Delayed         int  `json:"messages_delayed"`
	Forwarding      int  `json:"messages_dlx"`
}

func depthOf(d *stats.Depth) Depth {
	return Depth{
		Messages: d.Total(), MessagesDetails: rateOf(d.ReadyRate + d.UnackedRate),
		Ready: d.Ready, ReadyDetails: rateOf(d.ReadyRate),
		Unacked: d.Unacked, UnackedDetails: rateOf(d.UnackedRate),
		Retrying: d.Retrying, Delayed: d.Delayed, Forwarding: d.Forwarding,
	}
}

// Exits counts, by reason, the messages that have left other than by an ack. Reasons that count none are left out.
type Exits struct {
	Dropped   map[string]uint64 `json:"messages_dropped"`
	Forwarded map[string]uint64 `json:"messages_forwarded"`
}

func exitsOf(counts *stats.Exits) Exits {
	e := Exits{map[string]uint64{}, map[string]uint64{}}
	for i, count := range counts {
		switch exit := stats.Exit(i); {
		case count == 0:
		case exit.Drops():
			e.Dropped[exit.String()] = count
		default:
			e.Forwarded[exit.String()] = count
		}
	}
	return e
}

// Traffic is the bytes that clients have sent and been sent.
type Traffic struct {
	Received        uint64 `json:"recv_oct"`
	ReceivedDetails Rate   `json:"recv_oct_details"`
	Sent            uint64 `json:"send_oct"`
	SentDetails     Rate   `json:"send_oct_details"`
}

func trafficOf(received, sent stats.Counter) Traffic {
	return Traffic{received.Count, rateOf(received.Rate), sent.Count, rateOf(sent.Rate)}
}

// Churn counts what has come and gone.
type Churn struct {
	ConnectionsOpened        uint64 `json:"connection_created"`
	ConnectionsOpenedDetails Rate   `json:"connection_created_details"`
	ConnectionsClosed        uint64 `json:"connection_closed"`
	ConnectionsClosedDetails Rate   `json:"connection_closed_details"`
	ChannelsOpened           uint64 `json:"channel_created"`
	ChannelsOpenedDetails    Rate   `json:"channel_created_details"`
	ChannelsClosed           uint64 `json:"channel_closed"`
	ChannelsClosedDetails    Rate   `json:"channel_closed_details"`
	QueuesDeclared           uint64 `json:"queue_declared"`
	QueuesDeclaredDetails    Rate   `json:"queue_declared_details"`
	QueuesCreated            uint64 `json:"queue_created"`
	QueuesCreatedDetails     Rate   `json:"queue_created_details"`
	QueuesDeleted            uint64 `json:"queue_deleted"`
	QueuesDeletedDetails     Rate   `json:"queue_deleted_details"`
}

func churnOf(nodes ...stats.Node) (sum Churn) {
	for _, n := range nodes {
		addTo(&sum.ConnectionsOpened, &sum.ConnectionsOpenedDetails, n.Churn.ConnectionsOpened)
		addTo(&sum.ConnectionsClosed, &sum.ConnectionsClosedDetails, n.Churn.ConnectionsClosed)
		addTo(&sum.ChannelsOpened, &sum.ChannelsOpenedDetails, n.Churn.ChannelsOpened)
		addTo(&sum.ChannelsClosed, &sum.ChannelsClosedDetails, n.Churn.ChannelsClosed)
		addTo(&sum.QueuesDeclared, &sum.QueuesDeclaredDetails, n.Churn.QueuesDeclared)
		addTo(&sum.QueuesCreated, &sum.QueuesCreatedDetails, n.Churn.QueuesCreated)
		addTo(&sum.QueuesDeleted, &sum.QueuesDeletedDetails, n.Churn.QueuesDeleted)
	}
	return sum
}

func addTo(count *uint64, rate *Rate, more stats.Counter) {
	*count, *rate = *count+more.Count, rateOf(rate.Rate+more.Rate)
}

// orNull returns nil for an empty text, which RabbitMQ writes as null.
func orNull(text string) *definitions.Text {
	if text == "" {
		return nil
	}
	return new(definitions.Text(text))
}

// rowsOf describes the items that keep accepts.
func rowsOf[S, T any](items []S, keep func(*S) bool, describe func(*S) T) []T {
	rows := make([]T, 0, len(items))
	for i := range items {
		if keep(&items[i]) {
			rows = append(rows, describe(&items[i]))
		}
	}
	return rows
}
