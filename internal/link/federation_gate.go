package link

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/meta"
	"github.com/warrenmq/warren/internal/routing"
)

// rebindsPerCheck bounds the bindings that one call of rebindSome makes again.
const rebindsPerCheck = 100

var (
	gateSuffixes = [2]string{" A", " B"}
	errGateType  = errors.New("the upstream has no exchange type " + routing.Federation)
)

// gate is one of the two internal exchanges that lead from the upstream's exchange to the buffer.
type gate struct {
	link   *exchangeLink
	conn   Conn
	buffer string
	suffix string

	// bound is what this connection has bound to it.
	bound bindingSet
	// toRebind has the keys of the bindings whose turn to be made again has yet to come.
	toRebind []string
}

func (g *gate) name() string { return g.buffer + g.suffix }

func (g *gate) exists() (bool, error) {
	err := findExchange(g.conn, g.name())
	if refusedWith(err, wire.NotFound) {
		return false, nil
	}
	return err == nil, err
}

func findExchange(conn Conn, name string) error {
	return conn.DeclareExchange(broker.ExchangeDeclaration{Name: name, Passive: true})
}

func (g *gate) declare(exchangeType string) error {
	err := g.conn.DeclareExchange(broker.ExchangeDeclaration{
		Name: g.name(), Type: exchangeType, Durable: true, AutoDelete: true, Internal: true,
		Arguments: message.Table{
			federationPurpose,
			{Name: "x-max-hops", Value: message.Int64(g.link.maxHops)},
			{Name: "x-downstream-name", Value: message.String(g.link.here.Cluster)},
			{Name: "x-downstream-vhost", Value: message.String(g.link.here.VHost)},
		},
	})
	// RabbitMQ 3 closes the whole connection for an unknown type, and its reason may be lost in that.
	if err != nil && exchangeType == routing.Federation && !refusedWith(err, wire.AccessRefused) {
		return fmt.Errorf("%w: %w", errGateType, err)
	}
	return err
}

func (g *gate) bindBuffer() error {
	return g.conn.Bind(meta.Binding{Source: g.name(), Destination: g.buffer})
}

// delete takes the gate's bindings with it.
func (g *gate) delete() error {
	clear(g.bound)
	return g.conn.DeleteExchange(broker.ExchangeDeletion{Name: g.name()})
}

func (g *gate) bind(key string, wanted *upstreamBinding) error {
	if err := g.conn.Bind(g.bindingFor(wanted)); err != nil {
		return err
	}
	g.bound[key] = wanted
	return nil
}

func (g *gate) unbindAllBut(wanted bindingSet) error {
	for key, binding := range g.bound {
		if wanted[key] != nil {
			continue
		}
		if err := g.conn.Unbind(g.bindingFor(binding)); err != nil {
			return err
		}
		delete(g.bound, key)
	}
	return nil
}

// rebindSome makes the bindings again in turn. They go if the exchange is deleted, and nothing shows that once it has been declared anew.
func (g *gate) rebindSome() error {
	if len(g.toRebind) == 0 {
		g.toRebind = slices.Collect(maps.Keys(g.bound))
	}
	due := g.toRebind[:min(len(g.toRebind), rebindsPerCheck)]
	g.toRebind = g.toRebind[len(due):]
	for _, key := range due {
		if binding := g.bound[key]; binding != nil {
			if err := g.bind(key, binding); err != nil {
				return err
			}
		}
	}
	return nil
}

func (g *gate) bindingFor(wanted *upstreamBinding) meta.Binding {
	return meta.Binding{
		Source: g.link.exchange, Destination: g.name(), ToExchange: true, RoutingKey: wanted.key,
		Arguments: wanted.argumentsFrom(g.link.here, g.link.downstream.Name+g.suffix),
	}
}
