package replication_test

import (
	"bytes"
	"context"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/warrenmq/warren/internal/vfs/simfs"
	"github.com/warrenmq/warren/replication"
	"github.com/warrenmq/warren/segment"
)

var founder = replication.Member{Node: "a", Incarnation: "first", Voter: true}

func numberOf(kind string) uint8 { return uint8(slices.Index(replication.AllCalls, kind)) }

func kindNumbered(number uint8) string {
	return replication.AllCalls[int(number)%len(replication.AllCalls)]
}

// FuzzHandle gives a follower damaged copies of the calls that it has had. It may refuse or obey, but must go on answering.
func FuzzHandle(f *testing.F) {
	c := newCluster(f, setup{segmentBytes: 8 << 10})
	var mu sync.Mutex
	type sample struct {
		kind uint8
		size int
	}
	requests := map[sample][]byte{}
	c.setFilter(func(k call) bool {
		mu.Lock()
		defer mu.Unlock()
		if k.to == "b" || k.kind == replication.CallFetch {
			requests[sample{numberOf(k.kind), len(k.request) / 32}] = k.request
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
	for sample, request := range requests {
		f.Add(sample.kind, request)
		f.Add(sample.kind, request[:len(request)-1])
	}
	mu.Unlock()

	f.Fuzz(func(t *testing.T, kind uint8, request []byte) {
		alone := newCluster(t, c.setup)
		alone.views["b"] = view
		b := alone.boot("b", disk.Kill())
		_, _ = b.handle("a", kindNumbered(kind), request)
		b.eventually("an answer to a probe", func() bool { return b.status().Member.Node == "b" })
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
	replies := map[string][]byte{}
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
	block, _, err := replication.UnpackBlock(replies[replication.CallFetch])
	check(f, err)
	replies[replication.CallFetch] = block
	for kind, reply := range replies {
		f.Add(numberOf(kind), uint8(0), reply)
	}
	mu.Unlock()

	f.Fuzz(func(t *testing.T, number, nth uint8, reply []byte) {
		const replies = 4
		kind := kindNumbered(number)
		if kind == replication.CallFetch {
			reply = replication.PackBlock(reply, 1<<20)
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
				_, answered := n.host.Probe(t.Context(), logID, []string{n.name})[n.name]
				return answered
			})
		}
	})
}

func FuzzDecodeLogState(f *testing.F) {
	f.Add(replication.NewLogState(founder, 2, 1).Encode())
	f.Fuzz(func(t *testing.T, raw []byte) {
		state, err := replication.DecodeLogState(raw)
		if err != nil {
			return
		}
		again, err := replication.DecodeLogState(state.Encode())
		if check(t, err); !bytes.Equal(again.Encode(), state.Encode()) {
			t.Fatal("the state changes when it is stored again")
		}
		last, term := state.AdoptCheckpoint("other")
		state.AdvanceFloor()
		state.Observe(&segment.Record{Kind: segment.KindNoop, Index: last + 1, Term: term})
		equal(t, "the last index", state.LastIndex(), last+1)
	})
}

func FuzzDecodeMembership(f *testing.F) {
	f.Add(replication.EncodeMembership(replication.Membership{Members: []replication.Member{founder, {Node: "b", Incarnation: "second"}}, Formed: true}))
	f.Add([]byte{})
	f.Fuzz(func(t *testing.T, raw []byte) {
		membership, err := replication.DecodeMembership(raw)
		if err != nil {
			return
		}
		again, err := replication.DecodeMembership(replication.EncodeMembership(membership))
		if check(t, err); !reflect.DeepEqual(again, membership) {
			t.Fatalf("%v came back as %v", membership, again)
		}
	})
}

func FuzzUnpackBlock(f *testing.F) {
	f.Add(replication.PackBlock([]byte("short"), 3))
	f.Add(replication.PackBlock(bytes.Repeat([]byte("compressible"), 100), 1<<60))
	f.Add(bytes.Repeat([]byte("compressible"), 100))
	f.Fuzz(func(t *testing.T, raw []byte) {
		_, _, _ = replication.UnpackBlock(raw) // Any answer will do, but not a panic.
		sealed := replication.PackBlock(raw, 9)
		block, next, err := replication.UnpackBlock(sealed)
		if check(t, err); !bytes.Equal(block, raw) || next != 9 {
			t.Fatalf("the block came back as %q, up to %d", block, next)
		}
		sealed[len(sealed)-1] ^= 0x55
		if block, _, err = replication.UnpackBlock(sealed); err == nil && !bytes.Equal(block, raw) {
			t.Fatalf("a damaged block opens as %q", block)
		}
	})
}
