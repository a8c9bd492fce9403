package bench

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"time"
)

// Mode says which ends of the queues a run works.
type Mode string

// The modes.
const (
	Flow  Mode = "flow"  // Publish and consume at once.
	Fill  Mode = "fill"  // Publish, and leave the messages queued.
	Drain Mode = "drain" // Consume a fill that had the same name, counts, bodies and seed.
)

const (
	namePrefix      = "warren-bench-"
	defaultDuration = 10 * time.Second
	maxBodyBytes    = 512 << 20
	maxGroups       = 1 << 20
	maxInFlight     = 1 << 24
)

// Config describes a run. Start from [DefaultConfig].
type Config struct {
	URL  string `json:"url"`
	Mode Mode   `json:"mode"`
	Seed uint64 `json:"seed"`

	// Publishing ends at Messages or after Duration, whichever is set and comes
	// first; with neither, after ten seconds. A drain takes Messages, or all.
	Messages uint64        `json:"messages,omitempty"`
	Duration time.Duration `json:"duration_ns,omitempty"`
	// Meanwhile, if not nil, is called as the load begins, and publishing also
	// ends when it returns. No default duration then applies. Its error fails the run.
	Meanwhile func(context.Context) error `json:"-"`
	// Rate is the messages per second that the publishers offer together, with
	// latency counted from when each was due. Zero means as fast as possible.
	Rate int `json:"rate,omitempty"`
	// Burst is how many of a publisher's messages fall due together at that rate. Zero means one.
	Burst int `json:"burst,omitempty"`

	// Each publisher and consumer has its own connection. They are dealt over
	// the queues, or the queues over them if there are more queues.
	Publishers int `json:"publishers"`
	Consumers  int `json:"consumers"`
	Queues     int `json:"queues"`

	InFlight int `json:"in_flight"` // Unconfirmed messages per publisher; zero turns confirms off.
	Prefetch int `json:"prefetch"`  // Zero means no limit.
	AckEvery int `json:"ack_every"` // Deliveries that one ack covers.

	BodyBytes  int           `json:"body_bytes"`
	JSONBodies bool          `json:"json_bodies,omitempty"` // Otherwise they are incompressible.
	Transient  bool          `json:"transient,omitempty"`
	Priorities int           `json:"priorities,omitempty"`    // Messages cycle through this many.
	Expiration time.Duration `json:"expiration_ns,omitempty"` // A message that does expire counts as lost.
	Delay      time.Duration `json:"delay_ns,omitempty"`      // The x-delay header; order is then not checked.

	// Groups has messages cycle through this many keys, by which the queue orders them. Order is then checked for each key.
	Groups int `json:"groups,omitempty"`
	// Dedup gives each message a key of its own, which the queue remembers for this long.
	Dedup time.Duration `json:"dedup_ns,omitempty"`

	// Name tells one run's queues from another's. It defaults to a random one
	// for a flow, and to "backlog" otherwise.
	Name           string            `json:"name"`
	QueueType      string            `json:"queue_type,omitempty"`
	QueueMode      string            `json:"queue_mode,omitempty"`
	QueueArguments map[string]string `json:"queue_arguments,omitempty"` // Integers and booleans are sent as such.
	// FirstSequence, if not zero, continues an earlier run: the queues are used
	// as they are, and each stream starts at this number.
	FirstSequence uint64 `json:"first_sequence,omitempty"`
	// Keep leaves queues in place that would be deleted for being empty.
	Keep bool `json:"keep,omitempty"`

	// Exchange is an existing exchange to publish through. With only
	// ExchangeType, the run declares its own. "fanout" reaches every queue.
	Exchange     string `json:"exchange,omitempty"`
	ExchangeType string `json:"exchange_type,omitempty"`

	// StallTimeout is how long nothing may move before the run fails. Time for
	// which the broker blocks the publishers does not count.
	StallTimeout time.Duration `json:"-"`
	// BrokerPID is the process to measure; zero finds it by a loopback URL's port.
	BrokerPID int `json:"-"`
	// Progress, if not nil, is given a line of progress every second.
	Progress io.Writer `json:"-"`
}

// DefaultConfig returns a flow of persistent, confirmed 16-byte messages through
// one queue of the local broker.
func DefaultConfig() Config {
	return Config{
		URL: "amqp://127.0.0.1:5672", Mode: Flow, Seed: 1,
		Publishers: 1, Consumers: 1, Queues: 1,
		InFlight: 1000, Prefetch: 2000, AckEvery: 100,
		BodyBytes: stampBytes, StallTimeout: 30 * time.Second,
	}
}

// QueueName returns the name of the run's i-th queue, given that Name is set.
func (c *Config) QueueName(i int) string { return fmt.Sprintf("%s%s-%d", namePrefix, c.Name, i) }

func (c *Config) validate() error {
	minBody := stampBytes
	if c.JSONBodies {
		minBody = minJSONBytes
	}
	return errors.Join(
		require(c.Mode == Flow || c.Mode == Fill || c.Mode == Drain, "the mode must be flow, fill or drain"),
		within("publishers", c.Publishers, 1, maxStreams),
		within("consumers", c.Consumers, 1, maxStreams),
		within("queues", c.Queues, 1, maxStreams),
		within("messages in flight", c.InFlight, 0, maxInFlight),
		within("the prefetch", c.Prefetch, 0, math.MaxUint16),
		within("the body size", c.BodyBytes, minBody, maxBodyBytes),
		within("priorities", c.Priorities, 0, math.MaxUint8+1),
		within("groups", c.Groups, 0, maxGroups),
		require(c.Groups == 0 || c.Priorities == 0, "a queue that orders by key has no priorities for those messages"),
		within("the name's length", len(c.Name), 0, 200),
		require(c.AckEvery >= 1 && (c.Prefetch == 0 || c.AckEvery <= c.Prefetch), "an ack must cover from one message to the prefetch"),
		require(min(c.Rate, c.Burst) >= 0 && min(c.Duration, c.Expiration, c.Delay, c.Dedup) >= 0, "rates, bursts and durations cannot be negative"),
		require(c.StallTimeout > 0, "the stall timeout must be positive"),
		require(max(c.FirstSequence, c.Messages) < 1<<(sequenceBits-1), "sequence numbers must be below 2^47"),
		require(c.Mode != Drain || (c.Duration == 0 && c.Rate == 0), "a drain takes neither a duration nor a rate"),
		require(!c.isStream() || c.Consumers <= c.Queues, "a stream takes one consumer, as each would get every message"),
		require(c.Mode != Drain || c.Messages == 0 || c.Consumers == 1, "only a single consumer can drain part of a backlog"),
	)
}

func require(ok bool, rule string) error {
	if ok {
		return nil
	}
	return errors.New(rule)
}

func within(what string, n, low, high int) error {
	return require(low <= n && n <= high, fmt.Sprintf("%s must be from %d to %d, not %d", what, low, high, n))
}

// completed fills in the defaults that depend on other settings.
func (c Config) completed() Config {
	if c.Mode != Drain && c.Messages == 0 && c.Duration == 0 && c.Meanwhile == nil {
		c.Duration = defaultDuration
	}
	if c.Name == "" && c.Mode == Flow {
		c.Name = fmt.Sprintf("%08x", rand.Uint32())
	} else if c.Name == "" {
		c.Name = "backlog"
	}
	return c
}

// isStream says that consuming leaves the messages. A flow reads only new ones, and a drain from the offset FirstSequence.
func (c *Config) isStream() bool { return c.QueueType == "stream" }

func (c *Config) partialDrain() bool { return c.Mode == Drain && c.Messages > 0 }

// copies returns how many queues each message reaches.
func (c *Config) copies() int {
	if c.ExchangeType == "fanout" {
		return c.Queues
	}
	return 1
}

// routes returns how many routing keys are in use: one for each queue, or one
// for them all. Stream s goes from publisher s%Publishers by route s%routes.
func (c *Config) routes() int { return c.Queues / c.copies() }

func (c *Config) streams() int { return max(c.Publishers, c.routes()) }

// levels returns how many priorities or groups there are; message n has number n%levels.
func (c *Config) levels() int { return max(c.Priorities, c.Groups, 1) }
