package meta

import (
	"fmt"
	"strings"
	"testing"

	"github.com/warrenmq/warren/segment"
)

// placed is a cluster of three with a durable queue on node a.
type placed struct {
	State
	t     *testing.T
	queue *Queue
}

func newPlaced(t *testing.T) *placed {
	p := &placed{t: t, queue: &Queue{VHost: "v", Name: "q", Durable: true, Log: segment.LogID{1}, Node: "a"}}
	p.Apply(put(&Node{ID: "a"}, &Node{ID: "b"}, &Node{ID: "c"}, &VHost{Name: "v"}, p.queue))
	return p
}

func (p *placed) propose(version uint64, holders string) {
	p.Apply([]Change{{Advance, &Placement{VHost: "v", Name: "q", Log: p.queue.Log, Version: version, Holders: strings.Fields(holders)}}})
}

// expect takes the version, the holders and the nodes that have a copy to delete.
func (p *placed) expect(want string) {
	p.t.Helper()
	var deleting []string
	for _, id := range []string{"a", "b", "c"} {
		if p.Get((&Tombstone{p.queue.Log, id}).Key()) != nil {
			deleting = append(deleting, id)
		}
	}
	now := p.PlacementOf(p.Get(p.queue.Key()))
	if got := fmt.Sprint(now.Version, now.Holders, deleting); got != want {
		p.t.Fatalf("got %s, want %s", got, want)
	}
}

func TestAdvanceTakesOnlyTheNextVersion(t *testing.T) {
	p := newPlaced(t)
	p.propose(2, "a b")
	p.expect("0 [a] []")
	p.propose(1, "a b")
	p.propose(1, "a c")
	p.expect("1 [a b] []")
}

func TestAdvanceRefusesWhatWouldStrandALog(t *testing.T) {
	p := newPlaced(t)
	p.propose(1, "")
	p.propose(1, "a stranger")
	p.Apply([]Change{
		{Advance, &Placement{VHost: "v", Name: "q", Log: segment.LogID{2}, Version: 1, Holders: []string{"b"}}},
		{Advance, &Placement{VHost: "v", Name: "gone", Log: p.queue.Log, Version: 1, Holders: []string{"b"}}},
		{Advance, p.queue},
	})
	if p.expect("0 [a] []"); p.Count(KindPlacement) != 0 {
		t.Error("a placement was stored")
	}
}

func TestNodeHoldsAgainOnlyOnceItHasDeletedItsCopy(t *testing.T) {
	p := newPlaced(t)
	p.propose(1, "b c")
	p.propose(2, "a b c")
	p.expect("1 [b c] [a]")
	p.Apply([]Change{{Delete, &Tombstone{p.queue.Log, "a"}}})
	p.propose(2, "a b c")
	p.expect("2 [a b c] []")
}

func TestDeletingAQueueLeavesATombstoneForEachHolder(t *testing.T) {
	p := newPlaced(t)
	p.propose(1, "a c")
	p.Apply([]Change{{Delete, p.queue}})
	if p.expect("0 [] [a c]"); p.Count(KindPlacement) != 0 {
		t.Error("the placement is left")
	}
}

func TestQueueGoesWithItsLastHolder(t *testing.T) {
	p := newPlaced(t)
	p.propose(1, "a b")
	p.Apply([]Change{{Delete, &Node{ID: "a"}}})
	p.expect("2 [b] []")

	// The declaration still names the node that is gone.
	restored := &placed{t: t, queue: p.queue}
	changes, err := DecodeChanges(p.Snapshot())
	if err != nil {
		t.Fatal(err)
	}
	restored.replace(changes)
	restored.expect("2 [b] []")

	p.Apply([]Change{{Delete, &Node{ID: "b"}}})
	if p.expect("0 [] []"); p.Count(KindQueue)+p.Count(KindPlacement) != 0 {
		t.Error("the queue or its placement is left")
	}
}

func TestDelayingExchangeOutlivesItsLastHolder(t *testing.T) {
	p := newPlaced(t)
	exchange := &Exchange{VHost: "v", Name: "x", Durable: true, Log: segment.LogID{2}, Node: "b"}
	p.Apply(append(put(exchange), Change{Delete, &Node{ID: "b"}}))
	if now := p.PlacementOf(p.Get(exchange.Key())); len(now.Holders) != 1 || now.Holders[0] == "b" {
		t.Errorf("its holders are %v", now.Holders)
	}
}
