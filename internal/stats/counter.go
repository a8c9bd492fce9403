package stats

// Counter is a count that rises, and how fast it has lately, per second.
type Counter struct {
	Count uint64  `cbor:",omitzero"`
	Rate  float64 `cbor:",omitzero"`
}

// Event is a thing that happens to a message.
type Event int

// The events of RabbitMQ's message_stats.
const (
	// Publish counts what clients sent or, for a queue, what was routed to it.
	Publish Event = iota
	Confirm
	ReturnUnroutable
	DropUnroutable
	Deliver
	DeliverNoAck
	Get
	GetNoAck
	GetEmpty
	Redeliver
	Ack
	// Events is how many there are.
	Events
)

// String is the event's key in message_stats.
func (e Event) String() string {
	return [Events]string{
		"publish", "confirm", "return_unroutable", "drop_unroutable", "deliver", "deliver_no_ack", "get", "get_no_ack", "get_empty", "redeliver", "ack",
	}[e]
}

// Messages has a counter for each event.
type Messages [Events]Counter

// DeliverGet is the sum of the four ways to receive a message.
func (m *Messages) DeliverGet() (sum Counter) {
	for _, c := range m[Deliver : GetNoAck+1] {
		sum.add(c)
	}
	return sum
}

func (c *Counter) add(other Counter) {
	c.Count += other.Count
	c.Rate += other.Rate
}

func (m *Messages) add(other *Messages) {
	for event := range m {
		m[event].add(other[event])
	}
}
