package routing

import (
	"errors"
	"fmt"

	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/meta"
)

// The exchange types.
const (
	Direct  = "direct"
	Fanout  = "fanout"
	Topic   = "topic"
	Headers = "headers"
	// Delayed holds messages back, and then routes them as the type in its x-delayed-type does.
	Delayed = "x-delayed-message"
	// Deduplicating is a fanout that holds back each message with a key, until it is known to be the first with that.
	Deduplicating = "x-message-deduplication"
	// Federation is the exchange that a downstream broker puts before its queue here.
	Federation = "x-federation-upstream"

	consistentHash = "x-consistent-hash"
	localRandom    = "x-local-random"
)

// exchangeType is one way to route. The errors of its checks are in RabbitMQ's words.
type exchangeType struct {
	newMatcher func(arguments message.Table) matcher
	// usesEveryKey says that the keys in CC and BCC headers are matched too.
	usesEveryKey bool
	// These may be nil.
	checkArguments func(arguments message.Table) error
	checkBinding   func(*meta.Binding) error
}

var exchangeTypes = map[string]exchangeType{
	Direct:         {newMatcher: func(message.Table) matcher { return directMatcher{} }, usesEveryKey: true},
	Fanout:         {newMatcher: func(message.Table) matcher { return new(bindingList) }},
	Topic:          {newMatcher: func(message.Table) matcher { return new(topicNode) }, usesEveryKey: true},
	Headers:        {newMatcher: func(message.Table) matcher { return new(headersMatcher) }, checkBinding: checkHeadersBinding},
	consistentHash: {newMatcher: newHashMatcher, checkArguments: checkHashArguments, checkBinding: checkHashBinding},
	Deduplicating:  {newMatcher: func(message.Table) matcher { return new(bindingList) }},
	localRandom:    {newMatcher: func(message.Table) matcher { return new(localMatcher) }, checkBinding: checkLocalBinding},
	Federation:     {newMatcher: newFederationMatcher, checkArguments: checkFederationArguments},
}

// TypeOf is the type that an exchange routes by: its own or, if it delays, the one that it names.
func TypeOf(x *meta.Exchange) string {
	if x.Type != Delayed {
		return x.Type
	}
	inner, _ := x.Arguments.Text("x-delayed-type")
	return inner
}

// Holds reports whether an exchange holds messages back, and so has a log.
func Holds(x *meta.Exchange) bool { return x.Type == Delayed || x.Type == Deduplicating }

// CheckExchange refuses an unknown type, and arguments that the type cannot route by.
func CheckExchange(x *meta.Exchange) error {
	kind, known := exchangeTypes[TypeOf(x)]
	switch {
	case x.Type == Delayed && (!known || TypeOf(x) == Deduplicating):
		return errors.New("Invalid argument, 'x-delayed-type' must be an existing exchange type") //nolint:staticcheck // RabbitMQ's text.
	case !known:
		return fmt.Errorf("unknown exchange type '%s'", x.Type)
	case kind.checkArguments != nil:
		return kind.checkArguments(x.Arguments)
	}
	return nil
}

// CheckBinding refuses a key or arguments that the binding's source cannot route by.
func CheckBinding(source *meta.Exchange, b *meta.Binding) error {
	if check := exchangeTypes[TypeOf(source)].checkBinding; check != nil {
		return check(b)
	}
	return nil
}
