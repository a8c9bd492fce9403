package broker

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/queue/fsm"
)

// maxMilliseconds is RabbitMQ's bound on a time to live: a hundred years.
const maxMilliseconds = 100 * 365 * 24 * 3600 * 1000

func milliseconds(count int64) time.Duration {
	return time.Duration(min(count, maxMilliseconds)) * time.Millisecond
}

// rule returns what is wrong with a value, as RabbitMQ puts it, or nothing.
type rule func(message.Value) string

// argument is one that Warren knows. Others are accepted and ignored.
type argument struct {
	name string
	rule rule
}

func wrongType(v message.Value) string { return fmt.Sprintf("{unacceptable_type,%s}", v.TypeName()) }

func anyInteger(v message.Value) string {
	if _, ok := v.AsInt(); !ok {
		return fmt.Sprintf("\"expected integer, got %s\"", v.TypeName())
	}
	return ""
}

func nonNegative(v message.Value) string {
	if n, _ := v.AsInt(); n < 0 {
		return fmt.Sprintf("{value_negative,%d}", n)
	}
	return anyInteger(v)
}

func positive(v message.Value) string {
	if n, ok := v.AsInt(); ok && n == 0 {
		return "{value_zero,0}"
	}
	return nonNegative(v)
}

func priorityCount(v message.Value) string {
	if n, _ := v.AsInt(); n > 255 {
		return fmt.Sprintf("{max_value_exceeded,%d}", n)
	}
	return nonNegative(v)
}

func anyText(v message.Value) string {
	if _, ok := v.AsString(); !ok {
		return wrongType(v)
	}
	return ""
}

// shortText is for names and keys, which travel as AMQP short strings.
func shortText(v message.Value) string {
	if text, _ := v.AsString(); len(text) > 255 {
		return "{value_too_long," + strconv.Itoa(len(text)) + "}"
	}
	return anyText(v)
}

func anyBool(v message.Value) string {
	if _, ok := v.AsBool(); !ok {
		return wrongType(v)
	}
	return ""
}

func oneOf(complaint string, allowed ...string) rule {
	return func(v message.Value) string {
		if text, ok := v.AsString(); ok && !slices.Contains(allowed, text) {
			return complaint
		}
		return anyText(v)
	}
}

func supported(what string, allowed ...string) rule {
	return func(v message.Value) string {
		text, _ := v.AsString()
		return oneOf(fmt.Sprintf("\"unsupported %s '%s'\"", what, text), allowed...)(v)
	}
}

var overflowModes = []string{fsm.DropHead: "drop-head", fsm.RejectPublish: "reject-publish", fsm.RejectPublishDLX: "reject-publish-dlx"}

// queueArguments must all match when a queue is declared again.
var queueArguments = []argument{
	{"x-expires", positive},
	{"x-message-ttl", nonNegative},
	{"x-dead-letter-exchange", shortText},
	{"x-dead-letter-routing-key", shortText},
	{"x-dead-letter-strategy", oneOf("invalid_dlx_strategy", "at-most-once", "at-least-once")},
	{"x-max-length", nonNegative},
	{"x-max-length-bytes", nonNegative},
	{"x-max-in-memory-length", nonNegative},
	{"x-max-in-memory-bytes", nonNegative},
	{"x-max-priority", priorityCount},
	{"x-overflow", oneOf("invalid_overflow", overflowModes...)},
	{"x-queue-mode", supported("queue mode", "default", "lazy")},
	{"x-single-active-consumer", anyBool},
	{"x-delivery-limit", anyInteger},
	{"x-quorum-initial-group-size", positive},
}

// comparedArguments has the arguments that RabbitMQ compares for each type of
// queue, in its order, which decides the one that a refusal names.
var comparedArguments = map[string][]string{
	classic: {
		"x-expires", "x-message-ttl", "x-dead-letter-exchange", "x-dead-letter-routing-key", "x-max-length", "x-max-length-bytes",
		"x-max-priority", "x-overflow", "x-queue-mode", "x-single-active-consumer", "x-queue-type",
	},
	quorum: {
		"x-dead-letter-exchange", "x-dead-letter-routing-key", "x-dead-letter-strategy", "x-expires", "x-max-length", "x-max-length-bytes",
		"x-max-in-memory-length", "x-max-in-memory-bytes", "x-overflow", "x-single-active-consumer", "x-queue-type",
		"x-quorum-initial-group-size", "x-delivery-limit", "x-message-ttl",
	},
}

// looseQueueArguments are checked, but may differ between declarations.
var looseQueueArguments = []argument{
	{"x-queue-type", supported("queue type", classic, quorum)}, {"x-consumer-timeout", nonNegative},
	{"x-queue-leader-locator", locatorRule}, {"x-queue-master-locator", locatorRule},
}

var locatorRule = oneOf("invalid_queue_locator_arg", QueueLocators...)

var consumerArguments = []argument{
	{"x-priority", anyInteger}, {"x-cancel-on-ha-failover", anyBool}, {"x-consumer-timeout", nonNegative}, {"x-count-returns", anyBool},
}

var exchangeArguments = []argument{{"alternate-exchange", shortText}}

func invalidArgument(r resource, name, problem string) error {
	return wire.Errorf(wire.PreconditionFailed, "invalid arg '%s' for %s: %s", name, r, problem)
}

func validateArguments(r resource, given message.Table, known []argument) error {
	for _, a := range known {
		if value, present := given.Get(a.name); present && a.rule(value) != "" {
			return invalidArgument(r, a.name, a.rule(value))
		}
	}
	return nil
}

func inequivalent(r resource, name, received, current string) error {
	return wire.Errorf(wire.PreconditionFailed, "inequivalent arg '%s' for %s: received %s but current is %s", name, r, received, current)
}

func sameFlag(r resource, name string, received, current bool) error {
	return sameText(r, name, strconv.FormatBool(received), strconv.FormatBool(current))
}

func sameText(r resource, name, received, current string) error {
	if received != current {
		return inequivalent(r, name, "'"+received+"'", "'"+current+"'")
	}
	return nil
}

func sameArguments(r resource, received, current message.Table, known []argument) error {
	for _, a := range known {
		if err := sameArgument(r, a.name, received, current); err != nil {
			return err
		}
	}
	return nil
}

func sameArgument(r resource, name string, received, current message.Table) error {
	got, given := received.Get(name)
	have, had := current.Get(name)
	switch {
	case given == had && (!given || got.Equal(have)):
		return nil
	case given && had && got.Kind() == have.Kind():
		return inequivalent(r, name, "'"+got.String()+"'", "'"+have.String()+"'")
	default:
		return inequivalent(r, name, describe(got, given), describe(have, had))
	}
}

func describe(v message.Value, present bool) string {
	if !present {
		return "none"
	}
	return fmt.Sprintf("the value '%s' of type '%s'", v, v.TypeName())
}

func integer(t message.Table, name string) fsm.Limit {
	value, _ := t.Get(name)
	n, ok := value.AsInt()
	return fsm.Limit{Value: n, Set: ok}
}

func text(t message.Table, name string) (string, bool) {
	value, _ := t.Get(name)
	return value.AsString()
}
