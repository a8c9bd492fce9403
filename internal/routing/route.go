package routing

import (
	"bytes"
	"cmp"
	"math"
	"slices"
	"strconv"

	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/meta"
)

const (
	// ReplyQueue is the pseudo-queue of direct reply-to. Each of its consumers has an address that starts with this and a dot.
	ReplyQueue = "amq.rabbitmq.reply-to"
	// DelayHeader has the milliseconds for which a message asks to be held back.
	DelayHeader = "x-delay"
)

// Route is where one message goes. It can be reused, so that routing allocates nothing.
type Route struct {
	// Queues has each queue once.
	Queues []Queue
	// Replies has each direct reply-to address once.
	Replies []string
	// Delay is in milliseconds. It is for those of the queues that hold an exchange's delayed messages.
	Delay int64
	// ByKeyAlone says that any message with the same key and no CC or BCC goes the same way, until the table changes.
	ByKeyAlone bool
	// Trace, if the caller sets it, is added to.
	Trace *Trace

	message *message.Parsed
	found   []*destination
	// exchanges has those that the message has reached, in order, and reached all but the first.
	exchanges []*Exchange
	reached   map[*Exchange]struct{}
	// matched has the bindings that it matches in the present exchange.
	matched []*binding
	// matchedLists has the first binding of each list in matched, if there are several keys.
	matchedLists map[*binding]struct{}
	topicNodes   [2][]*topicNode
}

// Trace is how a message got its route.
type Trace struct {
	Bindings []*meta.Binding
	// Alternates names the exchanges that it reached because another had no binding for it.
	Alternates []string
}

// Route fills in the route of a message that is published to an exchange.
func (t *Table) Route(r *Route, from *Exchange, m *message.Parsed) { t.route(r, from, m, nil) }

// RouteDue is Route for a message that the exchange has held back for long enough.
func (t *Table) RouteDue(r *Route, from *Exchange, m *message.Parsed) { t.route(r, from, m, from) }

func (t *Table) route(r *Route, from *Exchange, m *message.Parsed, dueIn *Exchange) {
	r.begin(from, m)
	for i := 0; i < len(r.exchanges); i++ {
		switch x := r.exchanges[i]; {
		case x.matcher == nil:
			t.routeByName(r)
		case x.delayed != nil && x != dueIn && r.isHeldBy(x):
			r.found = append(r.found, x.delayed)
		default:
			t.routeByBindings(r, x)
		}
	}
	r.finish()
}

func (t *Table) routeByName(r *Route) {
	for _, key := range r.message.Keys {
		if q := t.queues[string(key)]; q != nil {
			r.found = append(r.found, q)
		} else if bytes.HasPrefix(key, []byte(ReplyQueue+".")) {
			r.Replies = append(r.Replies, string(key))
		}
	}
}

func (t *Table) routeByBindings(r *Route, x *Exchange) {
	r.matched = r.matched[:0]
	clear(r.matchedLists)
	keys := r.message.Keys
	if !x.usesEveryKey {
		keys = keys[:1]
	}
	for _, key := range keys {
		x.matcher.match(r, key)
	}
	for _, b := range r.matched {
		if r.Trace != nil {
			r.Trace.Bindings = append(r.Trace.Bindings, b.Binding)
		}
		if b.queue != nil {
			r.found = append(r.found, b.queue)
		} else {
			r.reach(b.exchange)
		}
	}
	if len(r.matched) > 0 || x.Alternate == "" {
		return
	}
	if alternate := t.exchanges[x.Alternate]; alternate != nil {
		r.reach(alternate)
		if r.Trace != nil {
			r.Trace.Alternates = append(r.Trace.Alternates, x.Alternate)
		}
	}
}

func (r *Route) begin(from *Exchange, m *message.Parsed) {
	r.message = m
	r.Queues, r.Replies, r.found = r.Queues[:0], r.Replies[:0], r.found[:0]
	r.Delay, r.ByKeyAlone = 0, len(m.Keys) == 1
	r.exchanges = append(r.exchanges[:0], from)
	clear(r.reached)
}

// finish drops the repeats among what has been found.
func (r *Route) finish() {
	if len(r.found) > 1 {
		slices.SortFunc(r.found, func(a, b *destination) int { return cmp.Compare(a.serial, b.serial) })
		r.found = slices.Compact(r.found)
	}
	for _, d := range r.found {
		r.Queues = append(r.Queues, d.queue)
	}
	if len(r.Replies) > 1 {
		slices.Sort(r.Replies)
		r.Replies = slices.Compact(r.Replies)
	}
}

// matchOnce adds the bindings that a key matched, unless another key has: a
// long CC list would otherwise cost its length times theirs.
func (r *Route) matchOnce(list bindingList) {
	if len(r.message.Keys) > 1 && len(list) > 0 {
		if _, already := r.matchedLists[list[0]]; already {
			return
		}
		if r.matchedLists == nil {
			r.matchedLists = map[*binding]struct{}{}
		}
		r.matchedLists[list[0]] = struct{}{}
	}
	r.matched = append(r.matched, list...)
}

// reach has the message go through an exchange, unless it has reached that one before. So cycles end.
func (r *Route) reach(x *Exchange) {
	if _, already := r.reached[x]; already || x == r.exchanges[0] {
		return
	}
	if r.reached == nil {
		r.reached = map[*Exchange]struct{}{}
	}
	r.reached[x] = struct{}{}
	r.exchanges = append(r.exchanges, x)
}

func (r *Route) isHeldBy(x *Exchange) bool {
	r.ByKeyAlone = false
	if x.key.IsSet() {
		return x.key.IsIn(&r.message.Properties)
	}
	return r.readDelay()
}

// readDelay reports whether the message asks for a delay, which clients send as an integer, a float or text.
func (r *Route) readDelay() bool {
	value, _ := message.FindField(r.message.Properties.Headers, DelayHeader)
	delay, _ := value.AsInt()
	if fraction, isFloat := value.AsFloat(); isFloat && !math.IsNaN(fraction) {
		delay = int64(max(0, min(fraction, message.MaxMilliseconds)))
	}
	if digits, isText := value.AsString(); isText {
		delay, _ = strconv.ParseInt(digits, 10, 64) // What is no number is no delay.
	}
	r.Delay = min(delay, message.MaxMilliseconds)
	return delay > 0
}
