package policy

import (
	"cmp"
	"fmt"
	"time"

	"github.com/warrenmq/warren/internal/message"
)

// The queue types.
const (
	Classic = "classic"
	Quorum  = "quorum"
	Stream  = "stream"
)

// QueueTypes has them all.
var QueueTypes = []string{Classic, Quorum, Stream}

// maxArgumentBytes leaves room for a declaration in a segment's header.
const maxArgumentBytes = 128 << 10

// argument is one that Warren knows. Others are accepted and ignored.
type argument struct {
	name string
	rule rule
}

// queueArguments must all match when a queue is declared again.
var queueArguments = append([]argument{
	{"x-expires", positive},
	{"x-message-ttl", nonNegative},
	{"x-dead-letter-exchange", shortText},
	{"x-dead-letter-routing-key", shortText},
	{"x-dead-letter-strategy", strategyRule},
	{"x-max-length", nonNegative},
	{"x-max-length-bytes", nonNegative},
	{"x-max-in-memory-length", nonNegative},
	{"x-max-in-memory-bytes", nonNegative},
	{"x-max-priority", priorityCount},
	{"x-overflow", overflowRule},
	{"x-queue-mode", supported("queue mode", "default", "lazy")},
	{"x-single-active-consumer", anyBool},
	{"x-delivery-limit", anyInteger},
	{"x-quorum-initial-group-size", positive},
	{"x-keep-acked", ageRule},
	{"x-keep-acked-bytes", nonNegative},
}, workArguments...)

// looseQueueArguments are checked, but may differ between declarations.
var looseQueueArguments = []argument{
	{"x-queue-type", supported("queue type", QueueTypes...)},
	{"x-consumer-timeout", nonNegative},
	{"x-queue-leader-locator", locatorRule},
	{"x-queue-master-locator", locatorRule},
}

var consumerArguments = []argument{
	{"x-priority", anyInteger},
	{"x-cancel-on-ha-failover", anyBool},
	{"x-consumer-timeout", nonNegative},
	{"x-count-returns", anyBool},
}

var exchangeArguments = []argument{{"alternate-exchange", shortText}}

// CheckQueueArguments refuses those that a queue cannot have. Here and below, the error names the owner.
func CheckQueueArguments(owner fmt.Stringer, given message.Table) error {
	if err := cmp.Or(checkArguments(owner, given, queueArguments), checkArguments(owner, given, looseQueueArguments)); err != nil {
		return err
	}
	if name, problem := contradiction(given, "x-"); name != "" {
		return invalidArgument(owner, name, problem)
	}
	_, hasKey := given.Get("x-dead-letter-routing-key")
	_, hasExchange := given.Get("x-dead-letter-exchange")
	if hasKey && !hasExchange {
		return invalidArgument(owner, "x-dead-letter-routing-key", "routing_key_but_no_dlx_defined")
	}
	return CheckArgumentSize(owner, given)
}

// CheckExchangeArguments refuses those that no exchange can have, whatever its type.
func CheckExchangeArguments(owner fmt.Stringer, given message.Table) error {
	return cmp.Or(checkArguments(owner, given, exchangeArguments), CheckArgumentSize(owner, given))
}

// CheckArgumentSize refuses arguments that are too large to be stored.
func CheckArgumentSize(owner fmt.Stringer, given message.Table) error {
	if size := len(message.AppendTable(nil, given)); size > maxArgumentBytes {
		return fmt.Errorf("arguments for %s take %d bytes, and the limit is %d", owner, size, maxArgumentBytes)
	}
	return nil
}

func checkArguments(owner fmt.Stringer, given message.Table, known []argument) error {
	for _, a := range known {
		value, present := given.Get(a.name)
		if !present {
			continue
		}
		if problem := a.rule(value); problem != "" {
			return invalidArgument(owner, a.name, problem)
		}
	}
	return nil
}

func invalidArgument(owner fmt.Stringer, name, problem string) error {
	return fmt.Errorf("invalid arg '%s' for %s: %s", name, owner, problem)
}

// Consumer is what a consumer's arguments ask for.
type Consumer struct {
	Priority         int64
	CancelOnFailover bool
	// Timeout is how long a delivery may stay unacked, or zero.
	Timeout time.Duration
	// CountsReturns is false for a link's consumer, whose returns say nothing about a message.
	CountsReturns bool
}

// ParseConsumer reads a consumer's arguments. It has its queue's timeout unless it names its own.
func ParseConsumer(owner fmt.Stringer, given message.Table, queueTimeout time.Duration) (Consumer, error) {
	if err := checkArguments(owner, given, consumerArguments); err != nil {
		return Consumer{}, err
	}
	c := Consumer{Timeout: queueTimeout, CountsReturns: true}
	c.Priority, _ = given.Int("x-priority")
	c.CancelOnFailover, _ = given.Bool("x-cancel-on-ha-failover")
	if counts, set := given.Bool("x-count-returns"); set {
		c.CountsReturns = counts
	}
	if timeout, set := given.Int("x-consumer-timeout"); set {
		c.Timeout = milliseconds(timeout)
	}
	return c, nil
}
