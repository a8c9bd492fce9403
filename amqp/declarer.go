package amqp

import (
	"cmp"

	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/meta"
)

// declarer turns a channel's methods on queues and exchanges into the broker's requests.
type declarer struct {
	session *broker.Session
	out     *channelOutput
	// lastQueue is the one that the channel has declared last.
	lastQueue string
}

// queueNamed lets the empty name stand for the last declared queue.
func (d *declarer) queueNamed(name string) (string, error) {
	if name == "" && d.lastQueue == "" {
		return "", wire.Errorf(wire.NotFound, "no previously declared queue")
	}
	return cmp.Or(name, d.lastQueue), nil
}

func (d *declarer) handleExchangeMethod(method wire.Method) error {
	switch m := method.(type) {
	case *wire.ExchangeDeclare:
		err := d.session.DeclareExchange(broker.ExchangeDeclaration{
			Name: m.Exchange, Passive: m.Passive, Type: m.Type,
			Durable: m.Durable, AutoDelete: m.AutoDelete, Internal: m.Internal, Arguments: m.Arguments,
		})
		return d.out.reply(err, m.NoWait, &wire.ExchangeDeclareOk{})
	case *wire.ExchangeDelete:
		err := d.session.DeleteExchange(broker.ExchangeDeletion{Name: m.Exchange, IfUnused: m.IfUnused})
		return d.out.reply(err, m.NoWait, &wire.ExchangeDeleteOk{})
	case *wire.ExchangeBind:
		err := d.session.Bind(exchangeBinding(m))
		return d.out.reply(err, m.NoWait, &wire.ExchangeBindOk{})
	case *wire.ExchangeUnbind:
		err := d.session.Unbind(exchangeBinding((*wire.ExchangeBind)(m)))
		return d.out.reply(err, m.NoWait, &wire.ExchangeUnbindOk{})
	}
	return errUnexpected(method)
}

func exchangeBinding(m *wire.ExchangeBind) meta.Binding {
	return meta.Binding{Source: m.Source, Destination: m.Destination, ToExchange: true, RoutingKey: m.RoutingKey, Arguments: m.Arguments}
}

func (d *declarer) handleQueueMethod(method wire.Method) error {
	switch m := method.(type) {
	case *wire.QueueDeclare:
		return d.declareQueue(m)
	case *wire.QueueBind:
		err := d.changeBinding(d.session.Bind, meta.Binding{Source: m.Exchange, Destination: m.Queue, RoutingKey: m.RoutingKey, Arguments: m.Arguments})
		return d.out.reply(err, m.NoWait, &wire.QueueBindOk{})
	case *wire.QueueUnbind:
		err := d.changeBinding(d.session.Unbind, meta.Binding{Source: m.Exchange, Destination: m.Queue, RoutingKey: m.RoutingKey, Arguments: m.Arguments})
		return d.out.reply(err, false, &wire.QueueUnbindOk{})
	case *wire.QueuePurge:
		return d.purgeQueue(m)
	case *wire.QueueDelete:
		return d.deleteQueue(m)
	}
	return errUnexpected(method)
}

func (d *declarer) declareQueue(m *wire.QueueDeclare) (err error) {
	name := m.Queue
	if m.Passive {
		if name, err = d.queueNamed(name); err != nil {
			return err
		}
	}
	info, err := d.session.DeclareQueue(broker.QueueDeclaration{
		Name: name, Passive: m.Passive, Durable: m.Durable, Exclusive: m.Exclusive, AutoDelete: m.AutoDelete, Arguments: m.Arguments,
	})
	if err != nil {
		return err
	}
	d.lastQueue = info.Name
	return d.out.reply(nil, m.NoWait, &wire.QueueDeclareOk{Queue: info.Name, MessageCount: uint32(info.Messages), ConsumerCount: uint32(info.Consumers)})
}

// changeBinding takes the last declared queue for an empty destination, and its name for the key if that is empty too.
func (d *declarer) changeBinding(change func(meta.Binding) error, binding meta.Binding) (err error) {
	if binding.Destination == "" && binding.RoutingKey == "" {
		binding.RoutingKey = d.lastQueue
	}
	if binding.Destination, err = d.queueNamed(binding.Destination); err != nil {
		return err
	}
	return change(binding)
}

func (d *declarer) purgeQueue(m *wire.QueuePurge) error {
	name, err := d.queueNamed(m.Queue)
	if err != nil {
		return err
	}
	count, err := d.session.Purge(name)
	return d.out.reply(err, m.NoWait, &wire.QueuePurgeOk{MessageCount: uint32(count)})
}

func (d *declarer) deleteQueue(m *wire.QueueDelete) error {
	name, err := d.queueNamed(m.Queue)
	if err != nil {
		return err
	}
	count, err := d.session.DeleteQueue(broker.QueueDeletion{Name: name, IfUnused: m.IfUnused, IfEmpty: m.IfEmpty})
	return d.out.reply(err, m.NoWait, &wire.QueueDeleteOk{MessageCount: uint32(count)})
}
