package broker

import (
	"bytes"
	"cmp"
	"math"
	"slices"
	"strconv"

	"github.com/warrenmq/warren/internal/message"
)

// route finds one message's queues. It is reused, so that routing allocates nothing.
type route struct {
	// keys has the routing key, and then those of CC and BCC.
	keys       [][]byte
	properties message.Properties

	queues []*Queue
	// replies has the names of direct reply-to consumers.
	replies []string
	// delay is the message's x-delay in milliseconds, if an exchange holds it back.
	delay int64
	// mandatory says that its publisher would not have it dropped for want of a route.
	mandatory bool
	// byKeyAlone says that any message with the same key goes the same way.
	byKeyAlone bool

	exchanges []*exchange
	seen      map[*exchange]struct{}
	matched   []*binding
	// taken has the first binding of each list in matched, if there are several keys.
	taken      map[*binding]struct{}
	topicNodes [2][]*topicNode
}

// find routes from an exchange, which does not delay a message that is due.
// The caller holds a lock on the view.
func (r *route) find(v *vhost, from *exchange, due bool) {
	r.queues, r.replies, r.byKeyAlone = r.queues[:0], r.replies[:0], len(r.keys) == 1
	clear(r.seen)
	r.exchanges = append(r.exchanges[:0], from)
	for i := 0; i < len(r.exchanges); i++ {
		switch x := r.exchanges[i]; {
		case x.matcher == nil:
			r.byName(v)
		case x.pending != nil && (i > 0 || !due) && r.isDelayed():
			r.queues = append(r.queues, x.pending)
		default:
			r.byBindings(v, x)
		}
	}
	if len(r.queues) > 1 {
		slices.SortFunc(r.queues, func(a, b *Queue) int { return cmp.Compare(a.serial, b.serial) })
		r.queues = slices.Compact(r.queues)
	}
	if len(r.replies) > 1 {
		slices.Sort(r.replies)
		r.replies = slices.Compact(r.replies)
	}
}

func (r *route) byName(v *vhost) {
	for _, key := range r.keys {
		if q := v.queues[string(key)]; q != nil {
			r.queues = append(r.queues, q)
		} else if bytes.HasPrefix(key, []byte(ReplyQueue+".")) {
			r.replies = append(r.replies, string(key))
		}
	}
}

func (r *route) byBindings(v *vhost, x *exchange) {
	r.matched = r.matched[:0]
	clear(r.taken)
	for _, key := range r.keys {
		if x.matcher.match(r, key); x.routingType != directType && x.routingType != topicType {
			break
		}
	}
	for _, b := range r.matched {
		if b.queue != nil {
			r.queues = append(r.queues, b.queue)
		} else {
			r.visit(b.exchange)
		}
	}
	if len(r.matched) == 0 && x.alternate != "" {
		r.visit(v.exchanges[x.alternate])
	}
}

// take adds the bindings that a key matched, unless another key has: a long CC
// list would otherwise cost its length times theirs.
func (r *route) take(list bindingList) {
	if len(r.keys) > 1 && len(list) > 0 {
		if _, taken := r.taken[list[0]]; taken {
			return
		} else if r.taken == nil {
			r.taken = map[*binding]struct{}{}
		}
		r.taken[list[0]] = struct{}{}
	}
	r.matched = append(r.matched, list...)
}

// visit queues an exchange unless it has been reached before, so cycles end.
func (r *route) visit(x *exchange) {
	if _, seen := r.seen[x]; seen || x == nil || x == r.exchanges[0] {
		return
	}
	if r.seen == nil {
		r.seen = map[*exchange]struct{}{}
	}
	r.seen[x], r.exchanges = struct{}{}, append(r.exchanges, x)
}

const delayHeader = "x-delay"

// isDelayed reads x-delay, which clients send as an integer, a float or text.
func (r *route) isDelayed() bool {
	r.byKeyAlone = false
	value, _ := message.FindField(r.properties.Headers, delayHeader)
	delay, isInteger := value.AsInt()
	if fraction, isFloat := value.AsFloat(); isFloat && !isInteger && !math.IsNaN(fraction) {
		delay = int64(max(0, min(fraction, maxMilliseconds)))
	} else if digits, isText := value.AsString(); isText {
		delay, _ = strconv.ParseInt(digits, 10, 64)
	}
	r.delay = min(delay, maxMilliseconds)
	return delay > 0
}
