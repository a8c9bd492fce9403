package broker

import (
	"errors"
	"testing"

	"pgregory.net/rapid"
)

type outcomes struct {
	through uint64
	nacked  map[uint64]int
}

func (o *outcomes) Confirmed(through uint64, nacks []Nack) {
	o.through = through
	for _, nack := range nacks {
		o.nacked[nack.Tag]++
	}
}

func TestAConfirmNeverPassesAnOpenReceipt(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		seen := &outcomes{nacked: map[uint64]int{}}
		c, tag := newConfirmTracker(seen), uint64(0)
		tags := map[*receipt][]uint64{}
		var open []*receipt
		for range rapid.IntRange(1, 6).Draw(t, "flushes") {
			f := c.open()
			queues := []*receipt{f.newReceipt(), f.newReceipt()}
			for range rapid.IntRange(1, 6).Draw(t, "messages") {
				tag++
				for _, r := range queues {
					if rapid.Bool().Draw(t, "routed") {
						r.add(tag)
						tags[r] = append(tags[r], tag)
					}
				}
			}
			c.close(f, tag)
			open = append(open, queues...)
		}
		bad := map[uint64]bool{}
		for _, r := range rapid.Permutation(open).Draw(t, "order") {
			var err error
			if rapid.IntRange(0, 4).Draw(t, "fails") == 0 {
				err = errors.New("sync failed")
			}
			for position, tag := range tags[r] {
				if seen.through >= tag {
					t.Fatalf("tag %d was confirmed before its queue answered", tag)
				}
				refused := rapid.IntRange(0, 4).Draw(t, "refused") == 0
				if bad[tag] = bad[tag] || refused || err != nil; refused {
					r.Refused(position)
				}
			}
			r.Synced(err)
		}
		for each := uint64(1); each <= tag; each++ {
			if seen.through != tag || bad[each] != (seen.nacked[each] == 1) || seen.nacked[each] > 1 {
				t.Fatalf("tag %d of %d: failed %t, nacked %d times, confirmed through %d", each, tag, bad[each], seen.nacked[each], seen.through)
			}
		}
	})
}
