package mesh

import (
	"log/slog"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/warrenmq/warren/internal/wake"
)

func TestDetectorCountsLooksThatFindNothing(t *testing.T) {
	d, interval := newDetector(time.Second, 5*time.Second)
	var got []verdict
	look := func(reads uint64, d *detector, duration time.Duration) {
		var last verdict
		for range duration / interval {
			last = d.look(reads)
		}
		got = append(got, last)
	}
	look(0, &d, time.Second-interval)
	look(0, &d, interval)
	look(1, &d, interval)
	look(1, &d, 5*time.Second-interval)
	look(1, &d, interval)
	if want := []verdict{alive, suspected, alive, suspected, down}; !slices.Equal(got, want) {
		t.Fatalf("got %v, want %v", got, want)
	}
}

// testPeers is one node's table, which the other knows as "peer".
type testPeers struct {
	*Peers
	t       *testing.T
	changed wake.Signal
	hangUps chan string
}

func newTestPeers(t *testing.T, suspectAfter, downAfter time.Duration) *testPeers {
	p := &testPeers{t: t, hangUps: make(chan string, 2)}
	p.Peers = NewPeers(PeersOptions{
		Self: "self", Mux: muxOf(func([]byte) ([]byte, error) { return nil, nil }), SuspectAfter: suspectAfter, DownAfter: downAfter,
		OnChange: p.changed.Raise, OnHangUp: func(node string) { p.hangUps <- node }, Logger: slog.New(slog.DiscardHandler),
	})
	return p
}

func (p *testPeers) await(what string, holds func() bool) {
	p.t.Helper()
	if !p.changed.Await(p.t.Context(), time.Minute, holds) {
		p.t.Fatal("gave up waiting for", what)
	}
}

func linkPeers(t *testing.T, near, far *testPeers) {
	dialled, accepted := connect(t)
	var listed, running sync.WaitGroup
	listed.Add(2)
	running.Go(func() { near.Run(t.Context(), dialled, Identity{ID: "peer"}, true, listed.Done) })
	running.Go(func() { far.Run(t.Context(), accepted, Identity{ID: "peer"}, false, listed.Done) })
	t.Cleanup(running.Wait)
	listed.Wait()
}

func TestASilentPeerEndsTheLinkAtBothEnds(t *testing.T) {
	near, far := newTestPeers(t, 200*time.Millisecond, 2*time.Second), newTestPeers(t, time.Hour, time.Hour)
	linkPeers(t, near, far)
	far.await("the far end to hear of it", func() bool { return !far.IsUp("peer") })
	near.await("the link to end", func() bool { return !near.IsUp("peer") })
	// The silent one may be running still, and the other has been seen to hang up.
	if !near.MayBeRunning("peer") || far.MayBeRunning("peer") || len(near.hangUps) != 0 || len(far.hangUps) != 1 {
		t.Fatalf("the losses are %+v and %+v", near.LastLoss("peer"), far.LastLoss("peer"))
	}
}

func TestASuspectedPeerKeepsItsLinkAndGetsANewContact(t *testing.T) {
	near, far := newTestPeers(t, 200*time.Millisecond, time.Hour), newTestPeers(t, time.Hour, time.Hour)
	linkPeers(t, near, far)
	link, first := near.Link("peer"), near.Contact("peer")
	near.await("suspicion", func() bool { return !near.InContact("peer") })
	for contact := uint64(0); contact == 0; contact = near.Contact("peer") {
		if _, err := ask(t.Context(), near.To("peer"), nil); err != nil {
			t.Fatal(err)
		}
	}
	if near.Contact("peer") == first || near.Link("peer") != link {
		t.Fatal("the contact is the same, or the link is not")
	}
}

func TestANewLinkReplacesTheOld(t *testing.T) {
	near, far := newTestPeers(t, time.Hour, time.Hour), newTestPeers(t, time.Hour, time.Hour)
	linkPeers(t, near, far)
	old := near.Link("peer")
	if _, claimed := near.Claim("peer"); claimed {
		t.Fatal("a node that has a link can be claimed")
	}
	linkPeers(t, near, newTestPeers(t, time.Hour, time.Hour))
	near.await("the old link to end", func() bool { return old.Contact() == 0 })
	if _, err := ask(t.Context(), near.To("peer"), nil); err != nil {
		t.Fatal(err)
	}
}
