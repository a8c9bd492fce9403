package broker

import (
	"cmp"
	"strings"

	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/internal/meta"
	"github.com/warrenmq/warren/segment"
)

// StandardExchanges returns those that every virtual host has.
func StandardExchanges(vhost string) (exchanges []meta.Entity) {
	for _, x := range []meta.Exchange{
		{Name: "amq.direct", Type: directType}, {Name: "amq.fanout", Type: fanoutType}, {Name: "amq.topic", Type: topicType},
		{Name: "amq.headers", Type: headersType}, {Name: "amq.match", Type: headersType},
		{Name: "amq.rabbitmq.trace", Type: topicType, Internal: true},
	} {
		x.VHost, x.Durable = vhost, true
		exchanges = append(exchanges, &x)
	}
	return exchanges
}

// completeExchange checks a new exchange's declaration, and gives it a log if it delays.
func completeExchange(x *meta.Exchange) error {
	r := exchangeNamed(x.VHost, x.Name)
	if x.Type != delayedType && newMatcher(x.Type, nil) == nil {
		return wire.Errorf(wire.PreconditionFailed, "unknown exchange type '%s'", x.Type)
	}
	if x.Type == delayedType {
		if x.Log = segment.NewLogID(); newMatcher(routingType(x), nil) == nil {
			return wire.Errorf(wire.PreconditionFailed, "Invalid argument, 'x-delayed-type' must be an existing exchange type")
		}
	}
	if routingType(x) == hashType {
		if err := validateHashArguments(x.Arguments); err != nil {
			return err
		}
	}
	if routingType(x) == FederationType {
		if err := validateFederationArguments(x.Arguments); err != nil {
			return err
		}
	}
	return cmp.Or(validateArguments(r, x.Arguments, exchangeArguments), checkArgumentSize(r, x.Arguments))
}

// DeclareExchange creates an exchange, or checks the one that is there.
func (s *Session) DeclareExchange(m *wire.ExchangeDeclare) error {
	b, r := s.broker, exchangeNamed(s.vhost.name, cleanName(m.Exchange))
	if r.name == "" {
		return errDefaultExchange()
	}
	b.meta.Lock()
	defer b.meta.Unlock()
	x := s.vhost.exchanges[r.name]
	if m.Passive {
		if b.settleLocked(); x == nil {
			return r.notFound()
		}
		return nil
	}
	wanted := &meta.Exchange{
		VHost: r.vhost, Name: r.name, Type: m.Type, Durable: m.Durable, AutoDelete: m.AutoDelete, Internal: m.Internal, Arguments: m.Arguments,
	}
	err := cmp.Or(completeExchange(wanted), s.check(configure, r))
	var changes []meta.Change
	if err == nil && x == nil {
		b.placeExchange(wanted)
		changes, err = []meta.Change{{Op: meta.Declare, Entity: wanted}}, s.checkExchangeCreation(r, wanted)
	}
	if err == nil {
		err = r.explain(b.declareAndLook(m.Durable, func() { x = s.vhost.exchanges[r.name] }, changes...))
	}
	if err != nil || x == nil {
		return err
	}
	return x.checkEquivalent(wanted)
}

func (s *Session) checkExchangeCreation(r resource, wanted *meta.Exchange) error {
	err := cmp.Or(r.checkUnreserved(), s.broker.checkExchangeQuota(r, 1))
	if alternate, set := text(wanted.Arguments, "alternate-exchange"); set {
		return cmp.Or(err, s.check(read, r), s.check(write, exchangeNamed(r.vhost, alternate)))
	}
	return err
}

func (x *exchange) checkEquivalent(wanted *meta.Exchange) error {
	r := x.resource()
	return cmp.Or(
		sameText(r, "type", wanted.Type, x.Type),
		sameFlag(r, "durable", wanted.Durable, x.Durable),
		sameFlag(r, "auto_delete", wanted.AutoDelete, x.AutoDelete),
		sameFlag(r, "internal", wanted.Internal, x.Internal),
		sameArguments(r, wanted.Arguments, x.Arguments, exchangeArguments),
		sameText(r, "x-delayed-type", routingType(wanted), x.routingType),
	)
}

// DeleteExchange deletes an exchange and its bindings. A missing one is no error.
func (s *Session) DeleteExchange(m *wire.ExchangeDelete) error {
	b, r := s.broker, exchangeNamed(s.vhost.name, cleanName(m.Exchange))
	if r.name == "" {
		return errDefaultExchange()
	} else if strings.HasPrefix(r.name, reservedPrefix) {
		return wire.Errorf(wire.AccessRefused, "deletion of system %s not allowed", r)
	}
	b.meta.Lock()
	defer b.meta.Unlock()
	x := s.vhost.exchanges[r.name]
	if err := s.check(configure, r); err != nil || x == nil {
		b.settleLocked()
		return err
	}
	if m.IfUnused && b.meta.HasBindings(x.Key()) {
		return wire.Errorf(wire.PreconditionFailed, "%s in use", r)
	}
	if err := b.commit(meta.Change{Op: meta.Delete, Entity: x.Exchange}); err != nil {
		return r.explain(err)
	}
	b.syncDeletion(x.Durable)
	return nil
}

// Bind adds a binding, whose virtual host is the session's.
func (s *Session) Bind(binding meta.Binding) error { return s.changeBinding(meta.Declare, &binding) }

// Unbind removes a binding. A missing one is no error.
func (s *Session) Unbind(binding meta.Binding) error { return s.changeBinding(meta.Delete, &binding) }

func (s *Session) changeBinding(op meta.Op, binding *meta.Binding) error {
	b, v := s.broker, s.vhost
	binding.VHost, binding.Source, binding.Destination = v.name, cleanName(binding.Source), cleanName(binding.Destination)
	source, destination := exchangeNamed(v.name, binding.Source), queueNamed(v.name, binding.Destination)
	if binding.ToExchange {
		destination = exchangeNamed(v.name, binding.Destination)
	}
	b.meta.Lock()
	defer b.meta.Unlock()
	if err := s.check(write, destination); err != nil {
		return err
	}
	if source.name == "" || binding.ToExchange && destination.name == "" {
		return errDefaultExchange()
	}
	if err := s.check(read, source); err != nil {
		return err
	}
	x, target := v.exchanges[source.name], b.meta.Get(binding.Parents()[1])
	if x != nil {
		if err := s.checkTopic(read, x, binding.RoutingKey); err != nil {
			return err
		}
	}
	switch {
	case op == meta.Delete && (x == nil || target == nil):
		b.settleLocked()
		return nil
	case x == nil:
		b.settleLocked()
		return source.notFound()
	case target == nil:
		b.settleLocked()

		return destination.notFound()
	}
	var err error
	durable := x.Durable
	if q, isQueue := target.(*meta.Queue); isQueue {
		_, err = s.findQueue(q.Name)
		durable = durable && q.Survives()
	}
	if err == nil && op == meta.Declare {
		err = validateBinding(x.routingType, binding)
	}
	if err != nil {
		return err
	}
	if exists := b.meta.Get(binding.Key()) != nil; exists == (op == meta.Declare) {
		return source.explain(b.declare(durable))
	}
	return source.explain(b.declare(durable, meta.Change{Op: op, Entity: binding}))
}

func validateBinding(routingType string, binding *meta.Binding) (err error) {
	switch routingType {
	case headersType:
		_, err = parseHeaderRule(binding.Arguments)
	case hashType:
		_, err = parseWeight(binding.RoutingKey)
	}
	return cmp.Or(err, checkArgumentSize(exchangeNamed(binding.VHost, binding.Source), binding.Arguments))
}
