package link

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/cespare/xxhash/v2"

	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/meta"
	"github.com/warrenmq/warren/internal/routing"
)

// exchangeLink federates one exchange from one upstream, where it keeps what RabbitMQ's plugin would:
//
//	exchange --the downstream's bindings--> gate --> buffer
//
// The buffer is a queue, and the gate an internal exchange named after it.
type exchangeLink struct {
	upstream
	here       routing.Site
	downstream *meta.Exchange
}

var federationPurpose = message.Field{Name: "x-internal-purpose", Value: message.String("federation")}

func (l *exchangeLink) run(ctx context.Context, a *attempt) error {
	err := l.runWith(ctx, a, routing.Federation)
	if errors.Is(err, errGateType) && ctx.Err() == nil {
		return l.runWith(ctx, a, "fanout") // RabbitMQ without its plugin. This end drops what has gone too far.
	}
	return err
}

func (l *exchangeLink) runWith(ctx context.Context, a *attempt, gateType string) error {
	pump, err := l.pump(a)
	if err != nil {
		return err
	}
	from := pump.From
	defer a.hangUp(from)
	defer a.hangUp(pump.To)
	if isOwnVHost(from, l.here.VHost) && l.exchange == l.downstream.Name {
		return errors.New("the exchange is its own upstream")
	}
	there := siteOf(from, l.here.VHost)
	buffer := l.nameBuffer(there)
	b := newBinder(l, a, from, there)
	err = l.declareSource(from)
	if err == nil {
		err = l.declareBuffer(a, from, buffer)
	}
	if err == nil {
		err = b.replaceGate(ctx, gateType)
	}
	if err != nil {
		return fmt.Errorf("preparing %s: %w", from.URI(), err)
	}
	a.running()
	ctx, stop := context.WithCancel(ctx)
	followed := make(chan error, 1)
	go func() {
		defer stop()
		followed <- b.follow(ctx)
	}()
	pump.Queue, pump.Target, pump.Rewrite = buffer, Target{Exchange: &l.downstream.Name}, l.rewriter(from, there)
	err = pump.Run(ctx)
	stop()
	from.Close() // The binder may be waiting for an answer.
	if bindErr := <-followed; err == nil && bindErr != nil {
		return fmt.Errorf("keeping the bindings on %s: %w", from.URI(), bindErr)
	}
	return err
}

func (l *exchangeLink) declareSource(from Conn) error {
	if err := findExchange(from, l.exchange); !refusedWith(err, wire.NotFound) {
		return err
	}
	x := l.downstream
	return from.DeclareExchange(broker.ExchangeDeclaration{Name: l.exchange, Type: x.Type, Durable: x.Durable, AutoDelete: x.AutoDelete, Arguments: x.Arguments})
}

// declareBuffer keeps a buffer that has other arguments, as making it anew would lose messages.
func (l *exchangeLink) declareBuffer(a *attempt, from Conn, name string) error {
	declare := broker.QueueDeclaration{Name: name, Durable: true, Arguments: append(message.Table{federationPurpose}, l.buffer...)}
	_, err := from.DeclareQueue(declare)
	if !refusedWith(err, wire.PreconditionFailed) {
		return err
	}
	declare.Passive = true
	if _, missing := from.DeclareQueue(declare); missing != nil {
		return err
	}
	a.runner.log().Warn("the upstream's queue keeps its earlier arguments until it is deleted", "queue", name, "difference", err)
	return nil
}

// nameBuffer gives RabbitMQ's name, so that a broker which replaces one takes over its buffer.
// It depends on nothing that a restart or a move to another node changes.
func (l *exchangeLink) nameBuffer(there routing.Site) string {
	name := "federation: " + l.exchange + " -> " + l.here.Cluster
	if there.VHost != l.here.VHost {
		name += ":" + l.here.VHost + ":" + l.downstream.Name
	} else if l.exchange != l.downstream.Name {
		name += ":" + l.downstream.Name
	}
	if room := maxFederationName - len(gateSuffixes[0]); len(name) > room {
		digest := fmt.Sprintf(" %016x", xxhash.Sum64String(name))
		return strings.ToValidUTF8(name[:room-len(digest)], "") + digest
	}
	return name
}

func (l *exchangeLink) rewriter(from Conn, there routing.Site) func(*message.Message, bool) bool {
	steps := map[bool]message.Value{}
	for _, redelivered := range []bool{false, true} {
		steps[redelivered] = message.Nested(slices.Concat(stepFrom(from, "exchange", l.exchange),
			message.Table{{Name: "redelivered", Value: message.Bool(redelivered)}}, siteFields(there)))
	}
	exchange := []byte(l.downstream.Name)
	return func(m *message.Message, redelivered bool) bool {
		var p message.Properties
		m.Exchange = exchange
		m.ToAMQP091()
		if p.Parse(m.Properties) != nil {
			return true // The destination refuses it with the reason, and it stays upstream.
		}
		if !l.here.Admits(p.Headers, l.maxHops) {
			return false
		}
		l.vouch(m, p)
		m.EditHeaders(func(headers message.Table) message.Table {
			return withStep(headers, routing.ReceivedFromHeader, steps[redelivered], trailOf(headers, routing.ReceivedFromHeader))
		})
		return true
	}
}

func siteFields(s routing.Site) message.Table {
	return message.Table{{Name: "cluster-name", Value: message.String(s.Cluster)}, {Name: "vhost", Value: message.String(s.VHost)}}
}

func (l *exchangeLink) bufferAt(from Conn) string { return l.nameBuffer(siteOf(from, l.here.VHost)) }

// detachBuffer deletes the gates, and with them every binding that leads to the buffer.
func (l *exchangeLink) detachBuffer(from Conn) (err error) {
	name := l.bufferAt(from)
	for _, suffix := range gateSuffixes {
		err = errors.Join(err, from.DeleteExchange(broker.ExchangeDeletion{Name: name + suffix}))
	}
	return err
}
