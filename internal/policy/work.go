package policy

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"

	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/meta"
	"github.com/warrenmq/warren/internal/queue/fsm"
)

// defaultDedupHeader has a message's key unless the queue names another place, as with the deduplication plugin.
const defaultDedupHeader = "x-deduplication-header"

// maxConcurrency is the highest prefetch too.
const maxConcurrency = math.MaxUint16

// workArguments are the settings of a work queue. Each is a policy's key too, without its "x-".
var workArguments = []argument{
	{"x-group-header", headerName},
	{"x-group-by", oneOf("\"it is header or group-id\"", "header", "group-id")},
	{"x-group-concurrency", atMost(maxConcurrency)},
	{"x-message-deduplication", anyBool},
	{"x-deduplicate-by", oneOf("\"it is header or message_id\"", "header", "message_id")},
	{"x-deduplication-header", headerName},
	{"x-cache-ttl", positive},
	{"x-cache-size", positive},
	{"x-delayed-retry-type", oneOf("\"it is disabled, all, failed or returned\"", "disabled", "all", "failed", "returned")},
	{"x-delayed-retry-min", positive},
	{"x-delayed-retry-max", positive},
	{"x-delayed-retry-multiplier", positive},
}

func headerName(v message.Value) string {
	if text, isText := v.AsString(); isText && text == "" {
		return "\"a header's name is not empty\""
	}
	return shortText(v)
}

func atMost(limit int64) rule {
	return func(v message.Value) string {
		if n, _ := v.AsInt(); n > limit {
			return fmt.Sprintf("{max_value_exceeded,%d}", n)
		}
		return nonNegative(v)
	}
}

// workRule returns that of a policy's key, or nil.
func workRule(key string) rule {
	if at := slices.IndexFunc(workArguments, func(a argument) bool { return a.name == "x-"+key }); at >= 0 {
		return workArguments[at].rule
	}
	return nil
}

// contradiction names a setting that goes against another of the same arguments or policy, and says why. Each name has the prefix.
func contradiction(given message.Table, prefix string) (name, problem string) {
	has := func(key string) bool {
		_, present := given.Get(prefix + key)
		return present
	}
	by, _ := given.Text(prefix + "deduplicate-by")
	groupBy, _ := given.Text(prefix + "group-by")
	retryType, _ := given.Text(prefix + "delayed-retry-type")
	least, _ := given.Int(prefix + "delayed-retry-min")
	most, _ := given.Int(prefix + "delayed-retry-max")
	dedups, _ := given.Bool(prefix + "message-deduplication")
	for _, c := range []struct {
		holds               bool
		key, problem, other string
	}{
		{has("group-concurrency") && !has("group-header") && groupBy != "group-id", "group-concurrency", "it needs", "group-header"},
		{groupBy == "header" && !has("group-header"), "group-by", "it needs", "group-header"},
		{groupBy == "group-id" && has("group-header"), "group-by", "it contradicts", "group-header"},
		{has("deduplicate-by") && !dedups, "deduplicate-by", "it needs", "message-deduplication"},
		{by == "message_id" && has("deduplication-header"), "deduplicate-by", "it contradicts", "deduplication-header"},
		{retryType != "" && retryType != "disabled" && least == 0, "delayed-retry-type", "it needs", "delayed-retry-min"},
		{has("delayed-retry-multiplier") && least == 0, "delayed-retry-multiplier", "it needs", "delayed-retry-min"},
		{most != 0 && most < least, "delayed-retry-max", "it is below", "delayed-retry-min"},
	} {
		if c.holds {
			return prefix + c.key, c.problem + " " + prefix + c.other
		}
	}
	return "", ""
}

func keysOf(from sources) (keys fsm.Keys) {
	keys.Group.Header, _ = from.text("group-header")
	_, namesHeader := from.arguments.Get("x-group-header")
	if by, _ := from.text("group-by"); by == "group-id" && !namesHeader {
		keys.Group = message.KeySource{GroupID: true}
	}
	if keys.Group.IsSet() {
		keys.Concurrency = int(min(max(from.number("group-concurrency", 1), 0), maxConcurrency))
	}
	dedups, isOwn := from.arguments.Bool("x-message-deduplication")
	if !isOwn {
		dedups, _ = from.policy.Bool("message-deduplication")
	}
	if dedups {
		keys.Dedup, keys.TTL, keys.Size = dedupOf(from)
	}
	return keys
}

func dedupOf(from sources) (key message.KeySource, ttl, size fsm.Limit) {
	header, _ := from.text("deduplication-header")
	key.Header = cmp.Or(header, defaultDedupHeader)
	if by, _ := from.text("deduplicate-by"); by == "message_id" {
		key = message.KeySource{MessageID: true}
	}
	positiveLimit := func(name string) fsm.Limit {
		value := min(max(from.number(name, 0), 0), message.MaxMilliseconds)
		return fsm.Limit{Value: value, Set: value > 0}
	}
	return key, positiveLimit("cache-ttl"), positiveLimit("cache-size")
}

// backoffOf takes a minimum with no type for "all", as LavinMQ does.
func backoffOf(from sources) fsm.Backoff {
	least := min(from.number("delayed-retry-min", 0), message.MaxMilliseconds)
	retryType, _ := from.text("delayed-retry-type")
	if least <= 0 || retryType == "disabled" {
		return fsm.Backoff{}
	}
	return fsm.Backoff{
		OnFailure: retryType != "returned", OnNack: retryType != "failed",
		Min: least, Max: max(min(from.number("delayed-retry-max", math.MaxInt64), message.MaxMilliseconds), 1),
		Multiplier: max(from.number("delayed-retry-multiplier", 0), 0),
	}
}

// number returns the argument if there is one, and otherwise the policy's.
func (s sources) number(key string, unset int64) int64 {
	return cmp.Or(limitIn(s.arguments, "x-"+key), limitIn(s.policy, key), fsm.Limit{Value: unset}).Value
}

// dedupArguments are those of an exchange that deduplicates.
var dedupArguments = []argument{
	{"x-cache-size", positive}, {"x-cache-ttl", positive}, {"x-deduplication-header", headerName}, {"x-deduplicate-by", workRule("deduplicate-by")},
}

// CheckDedupArguments refuses those that such an exchange cannot have. It needs a bound, as no message's end frees a key.
func CheckDedupArguments(owner fmt.Stringer, given message.Table) error {
	given = withWholeNumbers(given)
	if err := checkArguments(owner, given, dedupArguments); err != nil {
		return err
	}
	if _, ttl, size := dedupOf(sources{arguments: given}); !ttl.Set && !size.Set {
		return invalidArgument(owner, "x-cache-size", "it needs that, or x-cache-ttl")
	}
	return nil
}

// withWholeNumbers reads the sizes that were given as text, as the plugin does.
func withWholeNumbers(given message.Table) message.Table {
	for _, name := range []string{"x-cache-size", "x-cache-ttl"} {
		text, _ := given.Text(name)
		if n, err := strconv.ParseInt(text, 10, 64); err == nil {
			given = slices.Clone(given).With(name, message.Int64(n))
		}
	}
	return given
}

// exchangeKeys returns how an exchange that deduplicates does that.
func exchangeKeys(x *meta.Exchange) (keys fsm.Keys) {
	keys.Dedup, keys.TTL, keys.Size = dedupOf(sources{arguments: withWholeNumbers(x.Arguments)})
	keys.TTL = cmp.Or(keys.TTL, fsm.Limit{Value: message.MaxMilliseconds, Set: true})
	return keys
}
