package replication_test

import (
	"bytes"
	"context"
	"reflect"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/warrenmq/warren/internal/vfs/simfs"
	"github.com/warrenmq/warren/replication"
	"github.com/warrenmq/warren/segment"
)

var founder = replication.Member{Node: "a", Incarnation: "first", Voter: true}

// FuzzHandle gives a follower damaged copies of the calls that it has had. It may refuse or obey, but must go on answering.
func FuzzHandle(f *testing.F) {
	c := newCluster(f, setup{segmentBytes: 8 << 10})
	var mu sync.Mutex
	requests := map[[2]int][]byte{}
	c.setFilter(func(k call) bool {
		mu.Lock()
		defer mu.Unlock()
		if k.to == "b" || k.kind == replication.CallFetch {
			requests[[2]int{int(k.kind), len(k.request) / 32}] = k.request
		}
		return true
	})
	c.want("a")
	a := c.boot("a", simfs.New(1))
	c.boot("b", simfs.New(2))
	c.boot("c", simfs.New(3))
	c.leader().confirm("old")
	c.want(everyone...)
	c.converge()
	a.confirm("x y")
	c.converge()
	// The copy of the disk lacks the last append, so that one is not just a repeat.
	disk := c.node("b").disk.Kill()
	a.confirm("z")
	check(f, a.host.Command(f.Context(), logID, "b", replication.Sync, ""))
	check(f, a.host.Command(f.Context(), logID, "a", replication.HandOver, "c"))
	c.converge()
	view := a.view()
	c.close()
	mu.Lock()
	for _, request := range requests {
		f.Add(request)
		f.Add(request[:len(request)-1])
	}
	mu.Unlock()

	f.Fuzz(func(t *testing.T, request []byte) {
		alone := newCluster(t, c.setup)
		alone.views["b"] = view
		b := alone.boot("b", disk.Kill())
		_, _ = b.host.Handle("a", request)
		b.eventually("an answer to a probe", func() bool { return b.standing().Member.Node == "b" })
	})
}

// growAndHandOver takes a queue with a backlog from one node to three and starts an election, which needs every kind of reply.
// It goes on past a step that is not done in time.
func growAndHandOver(c *cluster, wait time.Duration) {
	await := func(done func() bool) {
		for deadline := time.Now().Add(wait); !done() && time.Now().Before(deadline); {
			time.Sleep(2 * time.Millisecond)
		}
	}
	c.want("a")
	for i, name := range everyone {
		c.boot(name, simfs.New(uint64(i)))
	}
	a := c.leader()
	a.confirm("old older")
	c.want(everyone...)
	await(c.converged)
	await(a.publish("new").answered)
	ctx, cancel := context.WithTimeout(c.t.Context(), wait)
	defer cancel()
	_ = a.host.Command(ctx, logID, "a", replication.HandOver, "c") // A wrong reply may well fail it.
}

// FuzzReplies replaces the nth reply to one kind of call. A fetch's is sealed, so that it gets past the checksum.
// A member that lies can do harm, but every node must go on answering, and stop when told.
func FuzzReplies(f *testing.F) {
	c := newCluster(f, setup{})
	var mu sync.Mutex
	replies := map[byte][]byte{}
	c.setFilter(func(k call) bool {
		mu.Lock()
		defer mu.Unlock()
		if k.answered && len(*k.reply) > len(replies[k.kind]) {
			replies[k.kind] = *k.reply
		}
		return true
	})
	growAndHandOver(c, *patience)
	c.close()
	mu.Lock()
	parcel, _, err := replication.OpenParcel(replies[replication.CallFetch])
	check(f, err)
	replies[replication.CallFetch] = parcel
	for kind, reply := range replies {
		f.Add(kind, uint8(0), reply)
	}
	mu.Unlock()

	f.Fuzz(func(t *testing.T, kind, nth uint8, reply []byte) {
		const kinds, replies = 8, 4
		if kind = (kind-1)%kinds + 1; kind == replication.CallFetch {
			reply = replication.SealParcel(reply, 1<<20)
		}
		c := newCluster(t, setup{})
		var seen atomic.Int64
		c.setFilter(func(k call) bool {
			if k.answered && k.kind == kind && seen.Add(1) == int64(nth%replies)+1 {
				*k.reply = reply
			}
			return true
		})
		growAndHandOver(c, 300*time.Millisecond)
		for _, n := range c.running() {
			n.eventually("an answer to a probe", func() bool {
				_, answered := n.host.Survey(t.Context(), logID, []string{n.name})[n.name]
				return answered
			})
		}
	})
}

func FuzzDecodeLogState(f *testing.F) {
	f.Add(replication.NewLogState(founder, 2, 1).Encode())
	f.Fuzz(func(t *testing.T, raw []byte) {
		ledger, err := replication.DecodeLogState(raw)
		if err != nil {
			return
		}
		again, err := replication.DecodeLogState(ledger.Encode())
		if check(t, err); !bytes.Equal(again.Encode(), ledger.Encode()) {
			t.Fatal("the ledger changes when it is stored again")
		}
		last, term := ledger.AdoptCheckpoint("other")
		ledger.AdvanceFloor()
		ledger.Observe(&segment.Record{Kind: segment.KindNoop, Index: last + 1, Term: term})
		equal(t, "the last index", ledger.LastIndex(), last+1)
	})
}

func FuzzDecodeMembership(f *testing.F) {
	f.Add(replication.EncodeMembership(replication.Membership{Members: []replication.Member{founder, {Node: "b", Incarnation: "second"}}, Formed: true}))
	f.Add([]byte{})
	f.Fuzz(func(t *testing.T, raw []byte) {
		roster, err := replication.DecodeMembership(raw)
		if err != nil {
			return
		}
		again, err := replication.DecodeMembership(replication.EncodeMembership(roster))
		if check(t, err); !reflect.DeepEqual(again, roster) {
			t.Fatalf("%v came back as %v", roster, again)
		}
	})
}

func FuzzOpenParcel(f *testing.F) {
	f.Add(replication.SealParcel([]byte("short"), 3))
	f.Add(replication.SealParcel(bytes.Repeat([]byte("compressible"), 100), 1<<60))
	f.Add(bytes.Repeat([]byte("compressible"), 100))
	f.Fuzz(func(t *testing.T, raw []byte) {
		_, _, _ = replication.OpenParcel(raw) // Any answer will do, but not a panic.
		sealed := replication.SealParcel(raw, 9)
		parcel, next, err := replication.OpenParcel(sealed)
		if check(t, err); !bytes.Equal(parcel, raw) || next != 9 {
			t.Fatalf("the parcel came back as %q, up to %d", parcel, next)
		}
		sealed[len(sealed)-1] ^= 0x55
		if parcel, _, err = replication.OpenParcel(sealed); err == nil && !bytes.Equal(parcel, raw) {
			t.Fatalf("a damaged parcel opens as %q", parcel)
		}
	})
}
