package broker

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/warrenmq/warren/internal/auth"
	"github.com/warrenmq/warren/internal/meta"
	"github.com/warrenmq/warren/internal/pcre"
	"github.com/warrenmq/warren/internal/policy"
	"github.com/warrenmq/warren/internal/routing"
	"github.com/warrenmq/warren/segment"
)

// This file has the rules for one declaration, whether it comes from a client, a file of definitions or an offline tool.

// undefinedType is what RabbitMQ 3.13 stores, and exports, for a queue that was declared with no type.
const undefinedType = "undefined"

// StandardExchanges returns those that every virtual host has.
func StandardExchanges(vhost string) (exchanges []meta.Entity) {
	for _, x := range []meta.Exchange{
		{Name: "amq.direct", Type: routing.Direct},
		{Name: "amq.fanout", Type: routing.Fanout},
		{Name: "amq.topic", Type: routing.Topic},
		{Name: "amq.headers", Type: routing.Headers},
		{Name: "amq.match", Type: routing.Headers},
		{Name: "amq.rabbitmq.trace", Type: routing.Topic, Internal: true},
	} {
		x.VHost, x.Durable = vhost, true
		exchanges = append(exchanges, &x)
	}
	return exchanges
}

// CompleteStored checks a queue's or an exchange's declaration from another store, and gives it a new log.
func CompleteStored(entity meta.Entity) error {
	q, isQueue := entity.(*meta.Queue)
	switch {
	case !isQueue:
		return completeExchange(entity.(*meta.Exchange))
	case q.Type == policy.Quorum || q.Type == policy.Stream:
		return completeQueue(q, q.Type)
	}
	return completeQueue(q, policy.Classic)
}

// completeQueue checks a new queue's declaration, and gives it its type and its log.
func completeQueue(q *meta.Queue, defaultType string) error {
	r := queueNamed(q.VHost, q.Name)
	named, _ := q.Arguments.Text("x-queue-type")
	if named == undefinedType {
		// It takes the default type, as it does on RabbitMQ.
		q.Arguments, named = q.Arguments.Without("x-queue-type"), ""
	}
	if err := policy.CheckQueueArguments(r, q.Arguments); err != nil {
		return invalid(err)
	}
	q.Type = cmp.Or(named, defaultType)
	q.Log = segment.NewLogID()
	property := unfitForReplication(q)
	switch {
	case q.Type == policy.Classic || property == "":
	case named == "":
		q.Type = policy.Classic
	default:
		return Errorf(Invalid, "invalid property '%s' for %s", property, r)
	}
	if q.Type == policy.Stream {
		return invalid(policy.CheckStreamArguments(r, q.Arguments))
	}
	return nil
}

// unfitForReplication names a property of a queue that neither a quorum queue nor a stream can have, if there is one.
func unfitForReplication(q *meta.Queue) string {
	switch {
	case q.AutoDelete:
		return "auto-delete"
	case q.Owner != "":
		return "exclusive-owner"
	case !q.Durable:
		return "non-durable"
	}
	return ""
}

// checkEquivalentQueue refuses a declaration that differs from the one that is there.
func checkEquivalentQueue(wanted meta.Queue, current *meta.Queue, defaultType string) error {
	r := queueNamed(current.VHost, current.Name)
	if wanted.Owner != current.Owner {
		return r.locked()
	}
	compare := policy.Comparison{Owner: r}
	// Durability means nothing to an exclusive queue.
	if err := compare.Flag("durable", wanted.Durable, current.Durable); err != nil && current.Owner == "" {
		return invalid(err)
	}
	if err := compare.Flag("auto_delete", wanted.AutoDelete, current.AutoDelete); err != nil {
		return invalid(err)
	}
	if err := completeQueue(&wanted, defaultType); err != nil {
		return err
	}
	return invalid(compare.QueueArguments(&wanted, current))
}

// completeExchange checks a new exchange's declaration, and gives it a log if it holds messages back.
func completeExchange(x *meta.Exchange) error {
	if routing.Holds(x) {
		x.Log = segment.NewLogID()
	}
	if x.Type == routing.Deduplicating {
		if err := policy.CheckDedupArguments(exchangeNamed(x.VHost, x.Name), x.Arguments); err != nil {
			return invalid(err)
		}
	}
	return invalid(cmp.Or(routing.CheckExchange(x), policy.CheckExchangeArguments(exchangeNamed(x.VHost, x.Name), x.Arguments)))
}

// checkEquivalentExchange refuses a declaration that differs from the one that is there.
func checkEquivalentExchange(wanted, current *meta.Exchange) error {
	compare := policy.Comparison{Owner: exchangeNamed(current.VHost, current.Name)}
	return invalid(cmp.Or(
		compare.Text("type", wanted.Type, current.Type),
		compare.Flag("durable", wanted.Durable, current.Durable),
		compare.Flag("auto_delete", wanted.AutoDelete, current.AutoDelete),
		compare.Flag("internal", wanted.Internal, current.Internal),
		compare.ExchangeArguments(wanted.Arguments, current.Arguments),
		compare.Text("x-delayed-type", routing.TypeOf(wanted), routing.TypeOf(current)),
	))
}

func checkBinding(source *meta.Exchange, b *meta.Binding) error {
	return invalid(cmp.Or(routing.CheckBinding(source, b), policy.CheckArgumentSize(exchangeNamed(b.VHost, b.Source), b.Arguments)))
}

// maxParameterBytes bounds a parameter's JSON.
const maxParameterBytes = 1 << 20

// ValidateParameter checks a parameter's value, as far as the broker itself acts on it.
func ValidateParameter(p *meta.Parameter) error {
	switch {
	case len(p.JSON) > maxParameterBytes:
		return fmt.Errorf("the value is larger than %d bytes", maxParameterBytes)
	case !json.Valid([]byte(p.JSON)):
		return errors.New("the value is not JSON")
	case policy.Is(p):
		return policy.Check(p)
	case p.Component == meta.VHostLimitsComponent:
		_, err := policy.ParseVHostLimits(p)
		return err
	}
	return nil
}

// patternsOf returns the regular expressions in an entity.
func patternsOf(entity meta.Entity) []string {
	switch e := entity.(type) {
	case *meta.Permission:
		return []string{e.Configure, e.Write, e.Read}
	case *meta.TopicPermission:
		write, read := auth.TopicPatterns(e)
		return []string{write, read}
	case *meta.Parameter:
		if policy.Is(e) {
			return policy.Patterns(e)
		}
	}
	return nil
}

func checkPatterns(entity meta.Entity) error {
	for _, source := range patternsOf(entity) {
		if _, err := pcre.Compile(source); err != nil {
			return err
		}
	}
	return nil
}
