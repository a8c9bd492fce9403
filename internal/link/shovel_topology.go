package link

import (
	"context"
	"crypto/sha256"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/definitions"
	"github.com/warrenmq/warren/internal/meta"
)

const (
	// bufferExpiry is how long an exchange's buffer outlives a shovel that has gone without deleting it.
	bufferExpiry = 24 * time.Hour
	// tendInterval is how often a running shovel restores what it declared.
	tendInterval = 2 * time.Second
)

// findOrDeclare takes a queue as it is, whatever its arguments, and declares it only if it is missing.
func findOrDeclare(c Conn, name string, arguments wire.Table, predeclared bool) (*wire.QueueDeclareOk, error) {
	queue, err := c.DeclareQueue(&wire.QueueDeclare{Queue: name, Passive: true})
	if predeclared || !refusedWith(err, wire.NotFound) {
		return queue, err
	}
	return c.DeclareQueue(&wire.QueueDeclare{Queue: name, Durable: true, Arguments: arguments})
}

func (s *shovel) declareDestination(to Conn) (err error) {
	if end := s.destination; end.queue != "" {
		_, err = findOrDeclare(to, end.queue, end.queueArguments, end.predeclared)
	}
	return err
}

// declareSource returns the queue to consume from, which for an exchange is the shovel's own buffer.
func (s *shovel) declareSource(b *broker.Broker, from Conn) (*wire.QueueDeclareOk, error) {
	end := s.source
	if end.exchange == nil {
		return findOrDeclare(from, end.queue, end.queueArguments, end.predeclared)
	}
	arguments := end.queueArguments
	if _, given := arguments.Get("x-expires"); !given {
		arguments = arguments.With("x-expires", wire.Int64(bufferExpiry.Milliseconds()))
	}
	queue, err := findOrDeclare(from, s.bufferName(b, end), arguments, false)
	if refusedWith(err, wire.AccessRefused) {
		// Permissions that were written for RabbitMQ's shovel may allow only this.
		queue, err = from.DeclareQueue(&wire.QueueDeclare{Exclusive: true})
	}
	if err != nil {
		return nil, err
	}
	return queue, s.bindBuffer(from, queue.Queue)
}

func (s *shovel) bindBuffer(from Conn, queue string) error {
	return from.Bind(meta.Binding{Source: *s.source.exchange, Destination: queue, RoutingKey: textOrEmpty(s.source.key)})
}

// bufferName is the same on every node of a cluster, and differs between two clusters that have the same shovel.
func (s *shovel) bufferName(b *broker.Broker, source shovelEnd) string {
	var cluster string
	if id, isSet := b.Lookup((&meta.Parameter{Name: definitions.ClusterID}).Key()).(*meta.Parameter); isSet {
		cluster = id.JSON
	}
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", []string{cluster, string(s.id.Kind), s.id.VHost, s.id.Name, *source.exchange, textOrEmpty(source.key)}))
	return fmt.Sprintf("shovel: %s %x", strings.ToValidUTF8(s.id.Name[:min(len(s.id.Name), 200)], ""), sum[:8])
}

// removeBuffer deletes the buffer of a shovel that is no longer defined. If it cannot, the buffer expires.
func (s *shovel) removeBuffer(_ context.Context, a *attempt) {
	if from, err := a.dial(s.source.uris); err == nil {
		_ = from.DeleteQueue(&wire.QueueDelete{Queue: s.bufferName(a.broker, s.source)})
	}
}

// dropSupersededBuffer deletes the buffer if the shovel has been set anew with another source.
func (s *shovel) dropSupersededBuffer(b *broker.Broker, from Conn) {
	if s.parameter == nil || s.source.exchange == nil {
		return
	}
	p := s.stored(b)
	if p == nil {
		return
	}
	name := s.bufferName(b, s.source)
	if next, err := (Limits{}).parseShovelJSON(p.JSON, true); err == nil && (next.source.exchange == nil || s.bufferName(b, next.source) != name) {
		_ = from.DeleteQueue(&wire.QueueDelete{Queue: name}) // Or else it expires.
	}
}

// runTended runs a pump, and meanwhile restores a deleted destination queue
// or binding, neither of which would fail the pump.
func (s *shovel) runTended(ctx context.Context, pump Pump) error {
	ctx, stop := context.WithCancel(ctx)
	var tending sync.WaitGroup
	var unbound error
	tending.Go(func() {
		defer stop()
		unbound = s.tend(ctx, &pump)
	})
	err := pump.Run(ctx)
	stop()
	// A call to a peer that has stalled ends only with its connection.
	stalled := time.AfterFunc(drainTime, func() { go pump.From.Close(); pump.To.Close() })
	defer stalled.Stop()
	if tending.Wait(); err == nil && unbound != nil {
		return fmt.Errorf("source: %w", unbound)
	}
	return err
}

func (s *shovel) tend(ctx context.Context, pump *Pump) error {
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(tendInterval):
		}
		if pump.Meter.refusal.Load() != nil {
			_ = s.declareDestination(pump.To) // The status already says that messages are refused.
		}
		if s.source.exchange != nil {
			if err := s.bindBuffer(pump.From, pump.Queue); err != nil {
				return err
			}
		}
	}
}
