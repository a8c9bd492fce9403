package broker

import (
	"cmp"

	"github.com/warrenmq/warren/internal/auth"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/meta"
)

// ExchangeDeclaration asks for an exchange.
type ExchangeDeclaration struct {
	Name string
	// Passive only looks for the exchange, and ignores the fields below.
	Passive                       bool
	Type                          string
	Durable, AutoDelete, Internal bool
	Arguments                     message.Table
}

// ExchangeDeletion asks that an exchange be deleted.
type ExchangeDeletion struct {
	Name     string
	IfUnused bool
}

// DeclareExchange creates an exchange, or checks the one that is there.
func (s *Session) DeclareExchange(d ExchangeDeclaration) error {
	b, r := s.broker, exchangeNamed(s.vhost.name, cleanName(d.Name))
	if r.name == "" {
		return errDefaultExchange
	}
	if d.Passive {
		return s.lookUpExchange(r)
	}
	wanted := &meta.Exchange{
		VHost: r.vhost, Name: r.name, Type: d.Type, Durable: d.Durable, AutoDelete: d.AutoDelete, Internal: d.Internal, Arguments: d.Arguments,
	}
	if err := cmp.Or(completeExchange(wanted), s.check(auth.Configure, r)); err != nil {
		return err
	}
	var x *exchange
	var changes []meta.Change
	forbidden := s.checkForwarding(r, wanted.Arguments, "alternate-exchange")
	err := b.metadata.submit(
		func() (_ []meta.Change, err error) {
			changes, err = s.planExchange(r, wanted, forbidden)
			return changes, err
		},
		func() { x = s.vhost.exchanges[r.name] },
	)
	if err == nil && d.Durable {
		err = b.metadata.awaitDurable()
	}
	if err != nil || x == nil {
		return r.explain(err)
	}
	if len(changes) > 0 {
		s.announceCreation(x.definition)
	}
	return checkEquivalentExchange(wanted, x.definition)
}

func (s *Session) lookUpExchange(r resource) error {
	x := s.broker.tables.exchange(s.vhost, r.name)
	s.broker.cluster.AwaitApplied()
	if x == nil {
		return r.notFound()
	}
	return nil
}

// planExchange returns the change that creates an exchange, unless its name is taken. The caller holds the metadata's lock.
// Forbidden, unless nil, is why the session may not create it.
func (s *Session) planExchange(r resource, wanted *meta.Exchange, forbidden error) ([]meta.Change, error) {
	if s.vhost.exchanges[r.name] != nil {
		return nil, nil
	}
	placer, quotas := s.broker.Definitions.placer, s.broker.Definitions.quotas
	err := cmp.Or(r.checkUnreserved(), quotas.checkExchange(r, 1), forbidden)
	if err != nil {
		return nil, err
	}
	placer.placeExchange(wanted)
	return []meta.Change{{Op: meta.Declare, Entity: wanted}}, nil
}

// DeleteExchange deletes an exchange and its bindings. A missing one is no error.
func (s *Session) DeleteExchange(d ExchangeDeletion) error {
	m, r := s.broker.metadata, exchangeNamed(s.vhost.name, cleanName(d.Name))
	if r.name == "" {
		return errDefaultExchange
	}
	if r.isReserved() {
		return Errorf(AccessDenied, "deletion of system %s not allowed", r)
	}
	if err := s.check(auth.Configure, r); err != nil {
		return err
	}
	var deleted *meta.Exchange
	dependants := s.broker.Events.dependantsOf(&meta.Exchange{VHost: r.vhost, Name: r.name})
	err := m.submit(func() ([]meta.Change, error) {
		x := s.vhost.exchanges[r.name]
		if x == nil {
			return nil, nil
		}
		if d.IfUnused && m.store.HasBindings(x.definition.Key()) {
			return nil, Errorf(Invalid, "%s in use", r)
		}
		deleted = x.definition
		return deletionsOf(x.definition), nil
	}, nil)
	if err != nil || deleted == nil {
		return r.explain(err)
	}
	if deleted.Durable {
		m.syncDeletion()
	}
	s.logDeletion("deleted an exchange", r)
	s.announceDeletion(deleted, dependants)
	return nil
}
