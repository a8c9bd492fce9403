package amqp

import (
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/warrenmq/warren/internal/queue"
)

func TestUnackedAgreesWithAPlainList(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var u unacked
		var plain []uint64
		t.Repeat(map[string]func(*rapid.T){
			"deliver": func(t *rapid.T) {
				c := &consumer{noAck: rapid.IntRange(0, 5).Draw(t, "no ack") == 0}
				if tag := u.issue(c, new(queue.Delivery), 0); !c.noAck {
					plain = append(plain, tag)
				}
			},
			"settle": func(t *rapid.T) {
				v := acknowledgement{tag: rapid.Uint64Range(0, u.lastTag+1).Draw(t, "tag"), multiple: rapid.IntRange(0, 3).Draw(t, "multiple") == 0}
				all := v.multiple && v.tag == 0
				valid := all || slices.Contains(plain, v.tag)
				named := func(tag uint64) bool { return valid && (all || tag == v.tag || v.multiple && tag < v.tag) }
				taken, known := u.take(nil, v)
				u.tidy()
				rest := slices.DeleteFunc(slices.Clone(plain), named)
				if known != valid || len(taken) != len(plain)-len(rest) || slices.ContainsFunc(taken, func(s settlement) bool { return !named(s.tag) }) {
					t.Fatalf("%+v on %v took %v, known %t", v, plain, taken, known)
				}
				if rapid.IntRange(0, 3).Draw(t, "roll back") == 0 {
					u.restore(taken)
				} else {
					plain = rest
				}
			},
		})
	})
}

func TestOneStuckDeliveryHoldsNoOthersMemory(t *testing.T) {
	var u unacked
	c := new(consumer)
	u.issue(c, new(queue.Delivery), 0)
	for range 10_000 {
		u.take(nil, acknowledgement{tag: u.issue(c, new(queue.Delivery), 0)})
		u.tidy()
	}
	if len(u.entries) > 2 {
		t.Fatalf("%d entries for one unacked delivery", len(u.entries))
	}
}
