package amqp

import (
	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/meta"
)

// handleMethod takes every method but publish, ack, nack and reject.
func (ch *channel) handleMethod(method wire.Method) error {
	const exchangeClass, queueClass, basicClass = 40, 50, 60
	switch method.ID().Class() {
	case exchangeClass:
		return ch.handleExchangeMethod(method)
	case queueClass:
		return ch.handleQueueMethod(method)
	case basicClass:
		return ch.handleBasicMethod(method)
	}
	switch m := method.(type) {
	case *wire.ChannelOpen:
		return wire.Errorf(wire.ChannelError, "second 'channel.open' seen")
	case *wire.ChannelClose:
		ch.closing = true
		ch.release()
		ch.forget()
		return ch.reply(nil, false, &wire.ChannelCloseOk{})
	case *wire.ChannelFlow:
		if !m.Active {
			return wire.Errorf(wire.NotImplemented, "active=false")
		}
		return ch.reply(nil, false, &wire.ChannelFlowOk{Active: true})
	case *wire.ChannelFlowOk, *wire.ChannelCloseOk:
		return nil
	case *wire.AccessRequest:
		return ch.reply(nil, false, &wire.AccessRequestOk{Ticket: 1})
	case *wire.ConfirmSelect:
		return ch.reply(ch.selectConfirms(), m.NoWait, &wire.ConfirmSelectOk{})
	case *wire.TxSelect:
		return ch.reply(ch.selectTransactions(), false, &wire.TxSelectOk{})
	case *wire.TxCommit:
		return ch.reply(ch.endTransaction(true), false, &wire.TxCommitOk{})
	case *wire.TxRollback:
		return ch.reply(ch.endTransaction(false), false, &wire.TxRollbackOk{})
	}
	return errUnexpected(method)
}

func errUnexpected(method wire.Method) error {
	return wire.Errorf(wire.CommandInvalid, "a client may not send %s on a channel", method.ID())
}

func (ch *channel) handleExchangeMethod(method wire.Method) error {
	switch m := method.(type) {
	case *wire.ExchangeDeclare:
		return ch.reply(ch.session.DeclareExchange(m), m.NoWait, &wire.ExchangeDeclareOk{})
	case *wire.ExchangeDelete:
		return ch.reply(ch.session.DeleteExchange(m), m.NoWait, &wire.ExchangeDeleteOk{})
	case *wire.ExchangeBind:
		return ch.reply(ch.session.Bind(exchangeBinding(m)), m.NoWait, &wire.ExchangeBindOk{})
	case *wire.ExchangeUnbind:
		return ch.reply(ch.session.Unbind(exchangeBinding((*wire.ExchangeBind)(m))), m.NoWait, &wire.ExchangeUnbindOk{})
	}
	return errUnexpected(method)
}

func exchangeBinding(m *wire.ExchangeBind) meta.Binding {
	return meta.Binding{Source: m.Source, Destination: m.Destination, ToExchange: true, RoutingKey: m.RoutingKey, Arguments: m.Arguments}
}

// resolveQueue lets the empty name stand for the channel's last declared queue.
func (ch *channel) resolveQueue(name *string) error {
	if *name == "" {
		if *name = ch.lastQueue; *name == "" {
			return wire.Errorf(wire.NotFound, "no previously declared queue")
		}
	}
	return nil
}

func (ch *channel) handleQueueMethod(method wire.Method) (err error) {
	var count int
	switch m := method.(type) {
	case *wire.QueueDeclare:
		return ch.declareQueue(m)
	case *wire.QueueBind:
		return ch.reply(ch.changeBinding(ch.session.Bind, m.Exchange, m.Queue, m.RoutingKey, m.Arguments), m.NoWait, &wire.QueueBindOk{})
	case *wire.QueueUnbind:
		return ch.reply(ch.changeBinding(ch.session.Unbind, m.Exchange, m.Queue, m.RoutingKey, m.Arguments), false, &wire.QueueUnbindOk{})
	case *wire.QueuePurge:
		if err = ch.resolveQueue(&m.Queue); err == nil {
			count, err = ch.session.Purge(m.Queue)
		}
		return ch.reply(err, m.NoWait, &wire.QueuePurgeOk{MessageCount: uint32(count)})
	case *wire.QueueDelete:
		if err = ch.resolveQueue(&m.Queue); err == nil {
			count, err = ch.session.DeleteQueue(m)
		}
		return ch.reply(err, m.NoWait, &wire.QueueDeleteOk{MessageCount: uint32(count)})
	}
	return errUnexpected(method)
}

func (ch *channel) declareQueue(m *wire.QueueDeclare) error {
	if m.Passive {
		if err := ch.resolveQueue(&m.Queue); err != nil {
			return err
		}
	}
	declared, err := ch.session.DeclareQueue(m)
	if err == nil {
		ch.lastQueue = declared.Queue
	}
	return ch.reply(err, m.NoWait, declared)
}

func (ch *channel) changeBinding(change func(meta.Binding) error, exchange, queue, key string, arguments message.Table) error {
	if queue == "" && key == "" {
		key = ch.lastQueue
	}
	if err := ch.resolveQueue(&queue); err != nil {
		return err
	}
	return change(meta.Binding{Source: exchange, Destination: queue, RoutingKey: key, Arguments: arguments})
}

func (ch *channel) handleBasicMethod(method wire.Method) error {
	switch m := method.(type) {
	case *wire.BasicQos:
		return ch.setPrefetch(m)
	case *wire.BasicConsume:
		return ch.consume(m)
	case *wire.BasicCancel:
		ch.cancel(m.ConsumerTag)
		return ch.reply(nil, m.NoWait, &wire.BasicCancelOk{ConsumerTag: m.ConsumerTag})
	case *wire.BasicCancelOk:
		return nil
	case *wire.BasicGet:
		return ch.get(m)
	case *wire.BasicRecover:
		return ch.recover(m.Requeue, false)
	case *wire.BasicRecoverAsync:
		return ch.recover(m.Requeue, true)
	}
	return errUnexpected(method)
}
