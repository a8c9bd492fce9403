package v1

import (
	"fmt"

	"github.com/warrenmq/warren/amqp/v1/filter"
	"github.com/warrenmq/warren/amqp/v1/frame"
	"github.com/warrenmq/warren/internal/amqptype"
	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/stream"
)

// The descriptors of RabbitMQ's filters for streams.
const (
	offsetFilter     = "rabbitmq:stream-offset-spec"
	valueFilter      = "rabbitmq:stream-filter"
	unfilteredFilter = "rabbitmq:stream-match-unfiltered"
)

var filterArguments = map[string]string{offsetFilter: message.OffsetHeader, valueFilter: "x-stream-filter", unfilteredFilter: "x-stream-match-unfiltered"}

// selection is what a source's filters ask for.
type selection struct {
	request broker.SubscribeRequest
	// tests must all pass for a message to be sent.
	tests []filter.Test
	// inEffect leaves out the filters that are unknown, which is how a client learns of that.
	inEffect amqptype.Value
}

// maxFilters bounds the work that one link has done for each message.
const maxFilters = 8

func readFilters(filters amqptype.Value) (*selection, error) {
	wanted := new(selection)
	var known []amqptype.Value
	for name, described := range filters.Pairs() {
		descriptor, value := described.Described()
		if descriptor == nil {
			descriptor = name // Old clients leave it out.
		}
		isKnown, err := wanted.add(descriptor, value)
		if err == nil && isKnown && len(known) == 2*maxFilters {
			err = fmt.Errorf("a link has at most %d", maxFilters)
		}
		if err != nil {
			return nil, frame.Errorf(frame.InvalidField, "Attach refused: the filter %.60q: %v", name.Text(), err)
		}
		if isKnown {
			known = append(known, name, described)
		}
	}
	if !filters.IsNull() {
		wanted.inEffect = amqptype.Map(known...)
	}
	return wanted, nil
}

func (s *selection) add(descriptor, value amqptype.Value) (isKnown bool, err error) {
	argument, isArgument := filterArguments[descriptor.Text()]
	if !isArgument {
		test, err := filter.Parse(descriptor, value)
		if test != nil {
			s.tests = append(s.tests, test)
		}
		return test != nil, err
	}
	if millis, _ := value.AsInt(); argument == message.OffsetHeader && value.Kind() == amqptype.KindTimestamp {
		s.request.Start = &stream.Start{Kind: stream.AtTime, Value: millis} // An argument has only the seconds.
	}
	s.request.Arguments = append(s.request.Arguments, message.TableOf(amqptype.Map(amqptype.Symbol(argument), value))...)
	return true, nil
}
