package policy

import (
	"fmt"
	"strconv"

	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/meta"
)

// comparedArguments has the arguments that RabbitMQ compares for each type of
// queue, in its order, which decides the one that a refusal names.
var comparedArguments = map[string][]string{
	Classic: {
		"x-expires", "x-message-ttl", "x-dead-letter-exchange", "x-dead-letter-routing-key", "x-max-length", "x-max-length-bytes",
		"x-max-priority", "x-overflow", "x-queue-mode", "x-single-active-consumer", "x-queue-type",
	},
	Quorum: {
		"x-dead-letter-exchange", "x-dead-letter-routing-key", "x-dead-letter-strategy", "x-expires", "x-max-length", "x-max-length-bytes",
		"x-max-in-memory-length", "x-max-in-memory-bytes", "x-overflow", "x-single-active-consumer", "x-queue-type",
		"x-quorum-initial-group-size", "x-delivery-limit", "x-message-ttl",
	},
	Stream: {
		"x-max-length-bytes", "x-queue-type", "x-max-age", "x-stream-max-segment-size-bytes", "x-initial-cluster-size", "x-queue-leader-locator",
	},
}

// Comparison checks that a declaration is the same as the one that is there. Its errors name the owner.
type Comparison struct{ Owner fmt.Stringer }

// Flag compares a property that is true or false.
func (c Comparison) Flag(name string, received, current bool) error {
	return c.Text(name, strconv.FormatBool(received), strconv.FormatBool(current))
}

// Text compares a property that is a name.
func (c Comparison) Text(name, received, current string) error {
	if received != current {
		return c.differs(name, "'"+received+"'", "'"+current+"'")
	}
	return nil
}

// ExchangeArguments compares those that every type of exchange has.
func (c Comparison) ExchangeArguments(received, current message.Table) error {
	return c.arguments(exchangeArguments, received, current)
}

// QueueArguments compares two queues' arguments. The received one has the type that it would get if it were new.
func (c Comparison) QueueArguments(received, current *meta.Queue) error {
	for _, name := range comparedArguments[current.Type] {
		var err error
		if name == "x-queue-type" {
			err = c.queueType(received, current)
		} else {
			err = c.argument(name, received.Arguments, current.Arguments)
		}
		if err != nil {
			return err
		}
	}
	// The arguments of RabbitMQ's other type of queue work here too, so they must match as well.
	return c.arguments(queueArguments, received.Arguments, current.Arguments)
}

func (c Comparison) queueType(received, current *meta.Queue) error {
	_, named := received.Arguments.Get("x-queue-type")
	_, wasNamed := current.Arguments.Get("x-queue-type")
	if !named && !wasNamed {
		return nil // A default that has changed since breaks no client.
	}
	return c.Text("x-queue-type", received.Type, current.Type)
}

func (c Comparison) arguments(known []argument, received, current message.Table) error {
	for _, a := range known {
		if err := c.argument(a.name, received, current); err != nil {
			return err
		}
	}
	return nil
}

func (c Comparison) argument(name string, received, current message.Table) error {
	got, given := received.Get(name)
	have, had := current.Get(name)
	switch {
	case !given && !had, given && had && got.Equal(have):
		return nil
	case given && had && got.Kind() == have.Kind():
		return c.differs(name, "'"+got.String()+"'", "'"+have.String()+"'")
	}
	return c.differs(name, describe(got, given), describe(have, had))
}

func (c Comparison) differs(name, received, current string) error {
	return fmt.Errorf("inequivalent arg '%s' for %s: received %s but current is %s", name, c.Owner, received, current)
}

func describe(v message.Value, present bool) string {
	if !present {
		return "none"
	}
	return fmt.Sprintf("the value '%s' of type '%s'", v, v.TypeName())
}
