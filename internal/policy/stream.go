package policy

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"time"

	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/queue"
	"github.com/warrenmq/warren/internal/queue/fsm"
	"github.com/warrenmq/warren/internal/stream"
)

// These sizes are RabbitMQ's.
const (
	defaultSegmentBytes = 500_000_000
	maxSegmentBytes     = 3_000_000_000
	minFilterBytes      = 16
	maxFilterBytes      = 255
)

// A reader's arguments, besides its offset. The first two are RabbitMQ's, the third LavinMQ's, and the last Warren's own.
const (
	filterArgument     = "x-stream-filter"
	unfilteredArgument = "x-stream-match-unfiltered"
	TrackingArgument   = "x-stream-automatic-offset-tracking"
	ReaderArgument     = "x-stream-reader-name"
)

// streamArguments are those that only a stream has.
var streamArguments = []argument{
	{"x-max-age", ageRule},
	{"x-stream-max-segment-size-bytes", nonNegative},
	{"x-initial-cluster-size", positive},
}

// notForStreams are the arguments that a stream refuses, besides those of queueArguments.
var notForStreams = []string{"x-queue-version", "x-queue-master-locator"}

var (
	agePattern = regexp.MustCompile(`^([0-9]+)([YMDhms])$`)
	ageUnits   = map[string]time.Duration{
		"Y": 365 * 24 * time.Hour, "M": 30 * 24 * time.Hour, "D": 24 * time.Hour, "h": time.Hour, "m": time.Minute, "s": time.Second,
	}
)

// ParseAge reads a positive age such as "7D", and returns it in milliseconds. One of over a hundred years is that.
func ParseAge(text string) (int64, bool) {
	parts := agePattern.FindStringSubmatch(text)
	if parts == nil {
		return 0, false
	}
	count, _ := strconv.ParseInt(parts[1], 10, 64) // A number out of range comes back as the largest.
	unit := ageUnits[parts[2]].Milliseconds()
	return min(count, message.MaxMilliseconds/unit) * unit, count > 0
}

func ageRule(v message.Value) string {
	if text, isText := v.AsString(); isText {
		if _, valid := ParseAge(text); !valid {
			return "invalid_max_age"
		}
	}
	return anyText(v)
}

func segmentSizeRule(v message.Value) string {
	if n, _ := v.AsInt(); n > maxSegmentBytes {
		return fmt.Sprintf("the most is %d", maxSegmentBytes)
	}
	return nonNegative(v)
}

func filterSizeRule(v message.Value) string {
	if n, _ := v.AsInt(); n < minFilterBytes || n > maxFilterBytes {
		return fmt.Sprintf("Valid range is %d-%d", minFilterBytes, maxFilterBytes)
	}
	return ""
}

func wrongQueueType(owner fmt.Stringer, name, queueType string) error {
	return fmt.Errorf("invalid arg '%s' for %s of queue type rabbit_%s_queue", name, owner, queueType)
}

// CheckStreamArguments refuses those that a stream cannot have. CheckQueueArguments has passed them.
func CheckStreamArguments(owner fmt.Stringer, given message.Table) error {
	for _, f := range given {
		isQueues := slices.ContainsFunc(queueArguments, func(a argument) bool { return a.name == f.Name })
		if isQueues && f.Name != "x-max-length-bytes" || slices.Contains(notForStreams, f.Name) {
			return wrongQueueType(owner, f.Name, Stream)
		}
	}
	if err := checkArguments(owner, given, streamArguments); err != nil {
		return err
	}
	if size, _ := given.Int("x-stream-max-segment-size-bytes"); size > maxSegmentBytes {
		return errors.New("Exceeded max value for x-stream-max-segment-size-bytes") //nolint:staticcheck // RabbitMQ's words.
	}
	if size, set := given.Get("x-stream-filter-size-bytes"); set && filterSizeRule(size) != "" {
		return errors.New("Invalid value for  x-stream-filter-size-bytes") //nolint:staticcheck // RabbitMQ's words.
	}
	return nil
}

// CheckNoStreamArguments refuses a stream's arguments on a new queue of another type.
func CheckNoStreamArguments(owner fmt.Stringer, queueType string, given message.Table) error {
	for _, a := range streamArguments {
		if _, present := given.Get(a.name); present && queueType != Stream {
			return wrongQueueType(owner, a.name, queueType)
		}
	}
	return nil
}

func streamConfigOf(from sources) fsm.Config {
	size := limitIn(from.arguments, "x-stream-max-segment-size-bytes")
	size = cmp.Or(size, limitIn(from.policy, "stream-max-segment-size-bytes"), fsm.Limit{Value: defaultSegmentBytes})
	return fsm.Config{SegmentBytes: max(size.Value, 1), Keep: fsm.Retention{Age: from.age("max-age"), Bytes: from.limit("max-length-bytes")}}
}

// historyOf takes a limit of no bytes for no history, which lets an operator policy turn it off.
func historyOf(from sources) fsm.Retention {
	keep := fsm.Retention{Age: from.age("keep-acked"), Bytes: from.limit("keep-acked-bytes")}
	if keep.Bytes.Set && keep.Bytes.Value <= 0 {
		return fsm.Retention{}
	}
	return keep
}

// age returns the lower of the two.
func (s sources) age(key string) fsm.Limit {
	ageIn := func(t message.Table, name string) (age fsm.Limit) {
		text, _ := t.Text(name)
		age.Value, age.Set = ParseAge(text)
		return age
	}
	return ageIn(s.arguments, "x-"+key).Lower(ageIn(s.policy, key))
}

// CheckQueueConsumer refuses a reader's arguments on a queue that is not a stream, whose messages it would consume.
func CheckQueueConsumer(owner fmt.Stringer, queueType string, given message.Table) error {
	for _, name := range []string{message.OffsetHeader, filterArgument, unfilteredArgument} {
		if _, present := given.Get(name); present {
			return wrongQueueType(owner, name, queueType)
		}
	}
	return nil
}

// ParseReader reads the arguments of a stream's consumer. The tag is empty if the broker chose it.
func ParseReader(owner fmt.Stringer, tag string, given message.Table, now time.Time) (request stream.Request, err error) {
	if _, present := given.Get("x-priority"); present {
		return request, wrongQueueType(owner, "x-priority", Stream)
	}
	if offset, present := given.Get(message.OffsetHeader); present {
		var valid bool
		if request.Start, valid = parseStart(offset, now); !valid {
			problem := fmt.Sprintf("{invalid_stream_offset_arg,{%s,<<%.255q>>}}", offset.TypeName(), offset)
			return request, invalidArgument(owner, message.OffsetHeader, problem)
		}
	}
	if request.Filter, err = parseFilter(owner, given); err != nil {
		return request, err
	}
	request.Name, request.Tracked, err = parseTracking(owner, tag, given)
	return request, err
}

func parseStart(v message.Value, now time.Time) (start stream.Start, valid bool) {
	if offset, isNumber := v.AsInt(); isNumber {
		return stream.Start{Kind: stream.AtOffset, Value: offset}, true
	}
	if seconds, isTime := v.AsTimestamp(); isTime {
		const millisPerSecond = 1000
		return stream.Start{Kind: stream.AtTime, Value: int64(min(seconds, uint64(fsm.Never/millisPerSecond))) * millisPerSecond}, true
	}
	switch text, _ := v.AsString(); text {
	case "first":
		return stream.Start{Kind: stream.AtOffset}, true
	case "last":
		return stream.Start{Kind: stream.AtLast}, true
	case "next":
		return stream.Start{Kind: stream.AtNext}, true
	default:
		age, valid := ParseAge(text)
		return stream.Start{Kind: stream.AtTime, Value: now.UnixMilli() - age}, valid
	}
}

// parseFilter passes over what is not text, as RabbitMQ does, unless that leaves a list with nothing.
func parseFilter(owner fmt.Stringer, given message.Table) (filter message.Filter, err error) {
	value, _ := given.Get(filterArgument)
	items, isList := value.AsArray()
	if text, _ := value.AsString(); text != "" {
		items = append(items, value)
	}
	for _, item := range items {
		if text, isText := item.AsString(); isText {
			filter.Values = append(filter.Values, text)
		}
	}
	if isList && len(filter.Values) == 0 {
		return filter, invalidArgument(owner, filterArgument, "the list has no string")
	}
	filter.Unfiltered, _ = given.Bool(unfilteredArgument)
	return filter, nil
}

func parseTracking(owner fmt.Stringer, tag string, given message.Table) (name string, tracked bool, err error) {
	value, present := given.Get(TrackingArgument)
	tracked, isBool := value.AsBool()
	if text, _ := value.AsString(); text == "true" || text == "false" {
		tracked, isBool = text == "true", true
	}
	if present && !isBool {
		return "", false, invalidArgument(owner, TrackingArgument, wrongType(value))
	}
	name = tag
	if value, present = given.Get(ReaderArgument); present {
		name, _ = value.AsString()
		if name == "" || len(name) > queue.MaxReaderNameBytes {
			return "", false, invalidArgument(owner, ReaderArgument, fmt.Sprintf("a name is a string of 1 to %d bytes", queue.MaxReaderNameBytes))
		}
	}
	if tracked && name == "" {
		return "", false, invalidArgument(owner, TrackingArgument, "the consumer needs a tag of its own choice, or "+ReaderArgument)
	}
	return name, tracked, nil
}
