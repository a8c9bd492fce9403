package link

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/meta"
	"github.com/warrenmq/warren/internal/routing"
)

const (
	// gateCheckInterval is how often a link looks whether its upstream exchanges are still there.
	gateCheckInterval = 10 * time.Second
	// rebindsPerCheck bounds the bindings that each such look makes again.
	rebindsPerCheck = 100
	// bindingReviewPause keeps a stream of other changes to the metadata from costing much.
	bindingReviewPause = 10 * time.Millisecond
)

var (
	gateSuffixes = [2]string{" A", " B"}
	errGateType  = errors.New("the upstream has no exchange type " + routing.Federation)
)

// binder keeps an exchange's bindings on its upstream.
//
// AMQP cannot list bindings, so those left by an earlier connection are unknown. They go
// by replacing the gate: the other gate gets every wanted binding, and only then is the
// old one deleted. Both lead to the buffer meanwhile, which takes a message once.
type binder struct {
	*exchangeLink
	attempt              *attempt
	conn                 Conn
	there                routing.Site
	bufferName, gateType string

	// gate is the one in use, and bound what it has been given.
	gate  int
	bound bindingSet
	// changed closes once wanted may be out of date.
	wanted   bindingSet
	changed  <-chan struct{}
	reviewed time.Time
	// toRebind has the keys of the bindings whose turn to be made again has yet to come.
	toRebind []string
}

func (b *binder) gateName(gate int) string { return b.bufferName + gateSuffixes[gate] }

func (b *binder) prepare(ctx context.Context) error {
	if err := b.declareSource(); err != nil {
		return err
	} else if err = b.declareBuffer(); err != nil {
		return err
	}
	var exists [2]bool
	for gate := range exists {
		err := b.find(b.gateName(gate))
		if exists[gate] = err == nil; err != nil && !refusedWith(err, wire.NotFound) {
			return err
		}
	}
	b.review()
	if !exists[0] {
		b.gate = 1
	} else if exists[1] {
		// A replacement was cut short, so either may be the only one with some binding.
		if err := b.takeOver(ctx, 0); err != nil {
			return err
		}
	}
	return b.replaceGate(ctx)
}

func (b *binder) find(exchange string) error {
	return b.conn.DeclareExchange(broker.ExchangeDeclaration{Name: exchange, Passive: true})
}

func (b *binder) declareSource() error {
	if err := b.find(b.exchange); !refusedWith(err, wire.NotFound) {
		return err
	}
	x := b.downstream
	return b.conn.DeclareExchange(broker.ExchangeDeclaration{Name: b.exchange, Type: x.Type, Durable: x.Durable, AutoDelete: x.AutoDelete, Arguments: x.Arguments})
}

// declareBuffer keeps a buffer that has other arguments, as making it anew would lose messages.
func (b *binder) declareBuffer() error {
	declare := broker.QueueDeclaration{Name: b.bufferName, Durable: true, Arguments: append(message.Table{federationPurpose}, b.buffer...)}
	_, err := b.conn.DeclareQueue(declare)
	if declare.Passive = true; refusedWith(err, wire.PreconditionFailed) {
		if _, missing := b.conn.DeclareQueue(declare); missing == nil {
			b.attempt.runner.log().Warn("the upstream's queue keeps its earlier arguments until it is deleted", "queue", b.bufferName, "difference", err)
			return nil
		}
	}
	return err
}

func (b *binder) replaceGate(ctx context.Context) error {
	next := 1 - b.gate
	err := b.conn.DeclareExchange(broker.ExchangeDeclaration{
		Name: b.gateName(next), Type: b.gateType, Durable: true, AutoDelete: true, Internal: true,
		Arguments: message.Table{
			federationPurpose, {Name: "x-max-hops", Value: message.Int64(b.maxHops)},
			{Name: "x-downstream-name", Value: message.String(b.here.Cluster)}, {Name: "x-downstream-vhost", Value: message.String(b.here.VHost)},
		},
	})
	// RabbitMQ 3 closes the whole connection for an unknown type, and its reason may be lost in that.
	if err != nil && b.gateType == routing.Federation && !refusedWith(err, wire.AccessRefused) {
		return fmt.Errorf("%w: %w", errGateType, err)
	}
	if err != nil {
		return err
	}
	return b.takeOver(ctx, next)
}

// takeOver gives a gate every wanted binding, and then deletes the other.
func (b *binder) takeOver(ctx context.Context, gate int) error {
	if err := b.conn.Bind(meta.Binding{Source: b.gateName(gate), Destination: b.bufferName}); err != nil {
		return err
	}
	covered := b.bound
	b.gate, b.bound = gate, bindingSet{}
	if err := b.bindMissing(ctx, covered); err != nil {
		return err
	}
	return b.conn.DeleteExchange(broker.ExchangeDeletion{Name: b.gateName(1 - gate)})
}

func (b *binder) review() {
	b.changed, b.reviewed = b.attempt.changed(), time.Now()
	b.wanted = b.wantedUpstream(b.attempt.broker.Definitions.BindingsFrom(b.here.VHost, b.downstream.Name), b.there)
}

func (b *binder) isStale() bool {
	select {
	case <-b.changed:
		return time.Since(b.reviewed) > 10*bindingReviewPause
	default:
		return false
	}
}

// bindMissing leaves for last what the other gate covers, so that a new binding never waits for a replacement.
func (b *binder) bindMissing(ctx context.Context, covered bindingSet) error {
	for missing := b.missing(covered); len(missing) > 0; {
		key := missing[0]
		if err := ctx.Err(); err != nil {
			return err
		} else if err = b.conn.Bind(b.toGate(b.wanted[key])); err != nil {
			return err
		}
		if b.bound[key], missing = b.wanted[key], missing[1:]; b.isStale() {
			b.review()
			missing = b.missing(covered)
		}
	}
	return nil
}

func (b *binder) missing(covered bindingSet) []string {
	var urgent, rest []string
	for key := range b.wanted {
		if b.bound[key] == nil && covered[key] == nil {
			urgent = append(urgent, key)
		} else if b.bound[key] == nil {
			rest = append(rest, key)
		}
	}
	return append(urgent, rest...)
}

func (b *binder) unbindUnwanted() error {
	for key, binding := range b.bound {
		if b.wanted[key] != nil {
			continue
		}
		if err := b.conn.Unbind(b.toGate(binding)); err != nil {
			return err
		}
		delete(b.bound, key)
	}
	return nil
}

func (b *binder) toGate(wanted *upstreamBinding) meta.Binding {
	return meta.Binding{
		Source: b.exchange, Destination: b.gateName(b.gate), ToExchange: true, RoutingKey: wanted.key,
		Arguments: wanted.argumentsFrom(b.here, b.downstream.Name+gateSuffixes[b.gate]),
	}
}

// follow propagates changes until ctx ends.
func (b *binder) follow(ctx context.Context) (err error) {
	check := time.NewTicker(gateCheckInterval)
	defer check.Stop()
	for err == nil && ctx.Err() == nil {
		if err = b.bindMissing(ctx, nil); err == nil {
			err = b.unbindUnwanted()
		}
		if err == nil {
			err = b.await(ctx, check.C)
		}
	}
	if ctx.Err() != nil {
		return nil
	}
	return err
}

// await does the next thing that falls due.
func (b *binder) await(ctx context.Context, check <-chan time.Time) error {
	select {
	case <-ctx.Done():
	case <-b.changed:
		time.Sleep(bindingReviewPause - time.Since(b.reviewed))
		b.review()
	case <-check:
		if err := errors.Join(b.find(b.exchange), b.find(b.gateName(b.gate))); err != nil {
			return err
		}
		return b.rebindSome()
	}
	return nil
}

// rebindSome makes the bindings again in turn. They go if the exchange is deleted, and nothing shows that once it has been declared anew.
func (b *binder) rebindSome() error {
	if len(b.toRebind) == 0 {
		b.toRebind = slices.Collect(maps.Keys(b.bound))
	}
	due := b.toRebind[:min(len(b.toRebind), rebindsPerCheck)]
	b.toRebind = b.toRebind[len(due):]
	for _, key := range due {
		if binding := b.bound[key]; binding != nil {
			if err := b.conn.Bind(b.toGate(binding)); err != nil {
				return err
			}
		}
	}
	return nil
}
