package broker

import (
	"log/slog"

	"github.com/warrenmq/warren/internal/auth"
	"github.com/warrenmq/warren/internal/meta"
)

// Bind adds a binding, whose virtual host is the session's.
func (s *Session) Bind(binding meta.Binding) error { return s.changeBinding(meta.Declare, &binding) }

// Unbind removes a binding. A missing one is no error.
func (s *Session) Unbind(binding meta.Binding) error { return s.changeBinding(meta.Delete, &binding) }

// endsOf returns a binding's source and destination.
func endsOf(b *meta.Binding) (source, destination resource) {
	if b.ToExchange {
		return exchangeNamed(b.VHost, b.Source), exchangeNamed(b.VHost, b.Destination)
	}
	return exchangeNamed(b.VHost, b.Source), queueNamed(b.VHost, b.Destination)
}

func (s *Session) changeBinding(op meta.Op, binding *meta.Binding) error {
	binding.VHost = s.vhost.name
	binding.Source = cleanName(binding.Source)
	binding.Destination = cleanName(binding.Destination)
	source, destination := endsOf(binding)
	if err := s.check(auth.Write, destination); err != nil {
		return err
	}
	if source.name == "" || (binding.ToExchange && destination.name == "") {
		return errDefaultExchange
	}
	if err := s.check(auth.Read, source); err != nil {
		return err
	}
	if err := s.checkBindingKey(s.broker.tables.exchange(s.vhost, source.name), binding.RoutingKey); err != nil {
		return err
	}
	m := s.broker.metadata
	var durable bool
	var changes []meta.Change
	dependants := s.broker.Events.dependantsOf(binding)
	err := m.submit(func() (_ []meta.Change, err error) {
		changes, durable, err = s.planBinding(op, binding)
		return changes, err
	}, nil)
	if err == nil && durable {
		err = m.awaitDurable()
	}
	switch {
	case err != nil || len(changes) == 0:
	case op == meta.Declare:
		s.announceCreation(binding)
	default:
		s.logDeletion("deleted a binding", destination, slog.String("source", source.name), slog.String("key", binding.RoutingKey))
		s.announceDeletion(binding, dependants)
	}
	return source.explain(err)
}

// planBinding returns the change that adds or removes a binding, if one is needed, and
// whether the outcome has to be synced. The caller holds the metadata's lock.
func (s *Session) planBinding(op meta.Op, binding *meta.Binding) (changes []meta.Change, durable bool, err error) {
	store := s.broker.metadata.store
	source, destination := endsOf(binding)
	from := s.vhost.exchanges[source.name]
	if err = s.checkBindingKey(from, binding.RoutingKey); err != nil {
		return nil, false, err
	}
	toQueue, toExchange := s.vhost.queues[destination.name], s.vhost.exchanges[destination.name]
	hasDestination := toQueue != nil
	if binding.ToExchange {
		hasDestination = toExchange != nil
	}
	switch {
	case op == meta.Delete && (from == nil || !hasDestination):
		return nil, false, nil
	case from == nil:
		return nil, false, source.notFound()
	case !hasDestination:
		return nil, false, destination.notFound()
	}
	durable = from.definition.Durable
	if !binding.ToExchange {
		durable = durable && toQueue.durable
		err = s.checkOwner(toQueue)
	}
	if err == nil && op == meta.Declare {
		err = checkBinding(from.definition, binding)
	}
	if err != nil {
		return nil, false, err
	}
	exists, wanted := store.Get(binding.Key()) != nil, op == meta.Declare
	if exists == wanted {
		return nil, durable, nil
	}
	return []meta.Change{{Op: op, Entity: binding}}, durable, nil
}
