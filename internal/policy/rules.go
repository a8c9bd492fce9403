package policy

import (
	"fmt"
	"math"
	"slices"
	"strconv"

	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/queue/fsm"
)

// rule returns what is wrong with the value of an argument or a policy's key, as RabbitMQ puts it, or nothing.
type rule func(message.Value) string

// maxNameBytes bounds a name or a routing key.
const maxNameBytes = 255

var (
	overflowModes = []string{fsm.DropHead: "drop-head", fsm.RejectPublish: "reject-publish", fsm.RejectPublishDLX: "reject-publish-dlx"}

	overflowRule = oneOf("invalid_overflow", overflowModes...)
	strategyRule = oneOf("invalid_dlx_strategy", "at-most-once", "at-least-once")
	locatorRule  = oneOf("invalid_queue_locator_arg", Locators...)
)

func anything(message.Value) string { return "" }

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
	if n, _ := v.AsInt(); n > math.MaxUint8 {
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

// shortText is for names and routing keys.
func shortText(v message.Value) string {
	if text, _ := v.AsString(); len(text) > maxNameBytes {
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
