package amqp

import (
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/warrenmq/warren/internal/queue"
	"github.com/warrenmq/warren/internal/unacked"
)

func TestUnackedAgreesWithAPlainList(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var u deliveries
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
				taken, known := u.take(nil, new(v))
				rest := slices.DeleteFunc(slices.Clone(plain), named)
				if known != valid || len(taken) != len(plain)-len(rest) || slices.ContainsFunc(taken, func(s settlement) bool { return !named(s.Tag) }) {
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

// What is requeued is delivered again between the batches, and must not be taken for part of the same nack.
func TestAnAcknowledgementOfEverythingComesInBatches(t *testing.T) {
	var u deliveries
	c := new(consumer)
	const count = 2*unacked.Batch + 5
	for range count {
		u.issue(c, new(queue.Delivery), 0)
	}
	all := acknowledgement{multiple: true}
	for _, want := range []int{unacked.Batch, unacked.Batch, 5, 0} {
		if taken, known := u.take(nil, &all); len(taken) != want || !known {
			t.Fatalf("took %d, want %d", len(taken), want)
		}
		u.issue(c, new(queue.Delivery), 0)
	}
}
