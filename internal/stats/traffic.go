package stats

import "time"

// Protocol is one by which clients reach a node. Links and the API's publishes count as AMQP091, as in RabbitMQ.
type Protocol uint8

// The protocols. Only logins are counted for HTTP.
const (
	AMQP091 Protocol = iota
	AMQP10
	StreamProtocol
	HTTP
	// Protocols is how many there are.
	Protocols
)

// QueueType tells a node's counters apart. Volatile is for direct replies, and for events that concern no queue.
type QueueType uint8

// The types of queue.
const (
	Classic QueueType = iota
	Quorum
	StreamQueue
	Volatile
	// QueueTypes is how many there are.
	QueueTypes
)

// Module is the type's name in RabbitMQ's metrics and events.
func (t QueueType) Module() string {
	return "rabbit_" + [QueueTypes]string{"classic", "quorum", "stream", "volatile"}[t] + "_queue"
}

// TypeNamed takes an x-queue-type.
func TypeNamed(name string) QueueType {
	switch name {
	case "quorum":
		return Quorum
	case "stream":
		return StreamQueue
	}
	return Classic
}

// Strategy is what a queue does with its dead letters.
type Strategy uint8

// The strategies.
const (
	NoDeadLetters Strategy = iota
	AtMostOnce
	AtLeastOnce
	// Strategies is how many there are.
	Strategies
)

// SizeBounds are the upper bounds by which bodies are counted. One more count has the larger ones.
var SizeBounds = [...]int{100, 1e3, 1e4, 1e5, 1e6, 1e7, 5e7, 1e8}

// Sizes is a histogram of bodies.
type Sizes struct {
	Counts [len(SizeBounds) + 1]uint64
	Bytes  uint64
}

// Note counts one.
func (s *Sizes) Note(bytes int) {
	bucket := 0
	for bucket < len(SizeBounds) && bytes > SizeBounds[bucket] {
		bucket++
	}
	s.Counts[bucket]++
	s.Bytes += uint64(bytes)
}

// ProtocolTraffic is what a node's clients have done over one protocol.
type ProtocolTraffic struct {
	ByType [QueueTypes]Messages
	// Routed counts the copies that queues got, and ToConfirm the publishes that asked for a confirm.
	Routed, ToConfirm     uint64
	Sizes                 Sizes
	Logins, RefusedLogins uint64
}

// Traffic is what a node has seen since it started.
type Traffic struct {
	ByProtocol [Protocols]ProtocolTraffic
	// Deaths counts the messages that were rejected, expired or pushed out, whatever became of them next.
	Deaths  [QueueTypes][Strategies]Exits
	Packets Packets
}

// Packets counts the reads from sockets and the writes to them.
type Packets struct{ Received, Sent uint64 }

// Flow is one part of a channel's or a queue's messages.
type Flow struct {
	// With both an exchange and a queue, it counts the copies that went from the one to the other.
	// With only an exchange it counts publishes, and with only a queue deliveries.
	HasExchange     bool
	Exchange, Queue string
	Messages        Messages
}

// Service is how well a queue is being consumed.
type Service struct {
	// Utilisation is the share of the last seconds in which no message waited for a consumer.
	Utilisation float64 `cbor:",omitzero"`
	// HeadArrived is when its oldest message did, or fell due, and HeadTimestamp that message's own, if it has one.
	// They are zero unless the query asks for Heads.
	HeadArrived   time.Time `cbor:",omitzero"`
	HeadTimestamp uint64    `cbor:",omitzero"`
}

// Raft is the state of one node's copy of a replicated queue.
type Raft struct {
	Term, Last, Committed uint64
	// Checkpoint is the last index that it no longer keeps entries for, and Segments has those after it.
	Checkpoint uint64
	Segments   int
	// CommitLatency is that of a recent entry, on the leader.
	CommitLatency time.Duration
}
