package suite

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/bench"
	"github.com/warrenmq/warren/bench/internal/client"
)

// workload is a load that every contestant is put under. What is left zero has the generator's default.
type workload struct {
	name                         string
	bodyBytes, inFlight          int
	publishers, queues, ackEvery int
	consumers, prefetch          int
	exchangeType                 string
	// groups and dedup are Warren's alone. A peer has a plain queue and plain messages in their place.
	groups       int
	dedup        time.Duration
	idlePatterns int  // Bindings that no message matches.
	publishOnly  bool // The queue is drained and checked off the clock.
	tls          bool
	stockClient  bool
}

// The workloads that several scenarios share.
var (
	small     = workload{name: "16 B, 1,000 in flight", bodyBytes: 16, inFlight: 1000}
	medium    = workload{name: "1 KiB, 1,000 in flight", bodyBytes: 1 << 10, inFlight: 1000}
	lone      = workload{name: "16 B, one confirm at a time", bodyBytes: 16, inFlight: 1}
	large     = workload{name: "1 MiB, 100 in flight", bodyBytes: 1 << 20, inFlight: 100}
	scattered = workload{name: "200 queues, 1,000 in flight", bodyBytes: 1 << 10, inFlight: 1000, queues: 200}

	workers = workload{
		name: "50 publishers with one confirm each, 50 consumers at prefetch 1", bodyBytes: 1 << 10,
		publishers: 50, inFlight: 1, consumers: 50, prefetch: 1, ackEvery: 1,
	}
)

// outcome is a contestant's run.
type outcome struct {
	*bench.Result
	written uint64 // By the busiest node.
}

func (o outcome) rate() float64     { return cmp.Or(o.ConsumeRate, o.PublishRate) }
func (o outcome) messages() float64 { return float64(max(o.Consumed, o.Published)) }

func (s *session) runWorkload(ctx context.Context, c *contestant, w workload) (o outcome, err error) {
	config, err := s.prepare(ctx, c, w)
	if err == nil && config.Queues > 1 {
		err = wake(ctx, config)
	}
	if err != nil {
		return o, err
	}
	o.written, err = mostWritten(c.pids, func() error {
		return s.profiled(ctx, c, w.name, func() (err error) {
			o.Result, err = w.drive(ctx, config)
			return err
		})
	})
	return o, err
}

// wake passes a message through every queue. A short run would otherwise mostly measure idle queues opening their files.
func wake(ctx context.Context, config bench.Config) error {
	config.Messages, config.Duration = uint64(config.Queues), 0
	if config.ExchangeType == "fanout" {
		config.Messages = 1
	}
	_, err := bench.Run(ctx, config)
	return err
}

// prepare returns the settings for a run. Queues are declared once and then kept, as a peer takes long over a thousand.
func (s *session) prepare(ctx context.Context, c *contestant, w workload) (config bench.Config, err error) {
	if w.tls && c.tlsURL == "" {
		return config, errSitsOut
	}
	config, declared := c.queues[w.name]
	if !declared {
		if config, err = s.declare(ctx, c, w); err != nil {
			return config, err
		}
	}
	if w.tls {
		config.URL = c.tlsURL
	} else if c.locate != nil {
		config.URL, err = c.locate(ctx, config.QueueName(0))
	}
	for i, pid := range c.pids {
		if i == 0 || c.nodeURLs[i] == config.URL {
			config.BrokerPID = pid
		}
	}
	return config, err
}

// configFor returns the settings for new queues of a contestant's kind.
func (s *session) configFor(c *contestant, bodyBytes int) bench.Config {
	s.placed++
	config := s.config(bodyBytes)
	config.URL, config.Name, config.QueueType, config.QueueMode = c.url, fmt.Sprint("suite", s.placed), c.queueType, c.queueMode
	return config
}

func (s *session) declare(ctx context.Context, c *contestant, w workload) (bench.Config, error) {
	config := s.configFor(c, w.bodyBytes)
	config.InFlight, config.ExchangeType, config.AckEvery = w.inFlight, w.exchangeType, cmp.Or(w.ackEvery, config.AckEvery)
	config.Publishers, config.Queues = max(w.publishers, 1), max(w.queues, 1)
	config.Consumers, config.Prefetch = max(w.consumers, 1), cmp.Or(w.prefetch, config.Prefetch)
	if !c.peer {
		config.Groups, config.Dedup = w.groups, w.dedup
	}
	config, err := place(ctx, config)
	if config.Duration = s.runTime(); c.queues == nil {
		c.queues = map[string]bench.Config{}
	}
	c.queues[w.name] = config
	if err != nil || w.idlePatterns == 0 {
		return config, err
	}
	return config, bindPatterns(ctx, config, w.idlePatterns)
}

// place declares queues through the settings' node, which so has them, and passes a first
// message. It returns the settings for any number of runs that each leave them empty.
func place(ctx context.Context, config bench.Config) (bench.Config, error) {
	config.Keep = true
	first := config
	first.Messages, first.Duration, first.Rate = 1, 0, 0
	_, err := bench.Run(ctx, first)
	config.FirstSequence = 1
	return config, err
}

func bindPatterns(ctx context.Context, config bench.Config, count int) error {
	shapes := [...]string{"site%d.orders", "*.device%d", "#.alert%d", "#.zone%d.#"}
	return withConn(ctx, config.URL, func(conn *client.Conn) (err error) {
		for i := 0; i < count && err == nil; i++ {
			err = conn.Send(&wire.QueueBind{Queue: config.QueueName(0), Exchange: config.ExchangeName(), RoutingKey: fmt.Sprintf(shapes[i%len(shapes)], i), NoWait: true})
		}
		return err
	})
}

func (w workload) drive(ctx context.Context, config bench.Config) (result *bench.Result, err error) {
	switch {
	case w.stockClient:
		result, err = runStockClient(ctx, config)
	case w.publishOnly:
		result, err = fillAndCheck(ctx, config)
	default:
		result, err = bench.Run(ctx, config)
	}
	if err == nil && result.Published == 0 {
		err = errors.New("the run was too short to send anything")
	}
	return result, err
}

func fillAndCheck(ctx context.Context, config bench.Config) (*bench.Result, error) {
	config.Mode = bench.Fill
	filled, err := bench.Run(ctx, config)
	if err != nil {
		return nil, err
	}
	config.Mode, config.Duration = bench.Drain, 0
	_, err = bench.Run(ctx, config)
	return filled, err
}
