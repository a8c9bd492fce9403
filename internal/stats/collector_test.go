package stats

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/warrenmq/warren/internal/mesh"
	"github.com/warrenmq/warren/internal/message"
)

// oneQueue is a node that has declared one queue, with the figures that a test gives it.
type oneQueue struct {
	share QueueShare
	gone  bool
}

var testKey = Key{"/", "q"}

func (o *oneQueue) Declared(Query) *Snapshot {
	return &Snapshot{Queues: []Queue{{VHost: testKey.VHost, Name: testKey.Name}}}
}

func (o *oneQueue) Report(_ Query, r *Report) {
	if o.share.Key = testKey; !o.gone {
		r.Queues = append(r.Queues, o.share)
	}
}

func queueOf(c *Collector) Queue {
	return c.Snapshot(context.Background(), Query{Parts: Queues}).Queues[0]
}

func TestRatesFollowTheLastSeconds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		node := &oneQueue{share: QueueShare{Serves: true, Depth: Depth{Ready: 1000}}}
		c, published := NewCollector(Options{Local: []Reporter{node}}), &node.share.Messages[Publish].Count
		expect := func(when string, rate, readyRate float64) {
			t.Helper()
			if q := queueOf(c); q.Messages[Publish].Rate != rate || q.Depth.ReadyRate != readyRate {
				t.Errorf("%s: the rates are %v and %v, want %v and %v", when, q.Messages[Publish].Rate, q.Depth.ReadyRate, rate, readyRate)
			}
		}
		expect("with no sample", 0, 0)
		for range 10 {
			time.Sleep(time.Second)
			*published, node.share.Ready = *published+100, node.share.Ready-10
			expect("under a steady load", 100, -10)
		}
		for range 6 {
			time.Sleep(time.Second)
			queueOf(c)
		}
		expect("after the load", 0, 0)
		time.Sleep(time.Second)
		*published = 1
		expect("declared anew", 0, 0)
		time.Sleep(time.Hour)
		*published = 7200
		expect("with only an old sample", 0, 0)
		time.Sleep(time.Second)
		node.gone = true
		if queueOf(c); len(c.sampler.histories[Queues]) != 0 {
			t.Error("a deleted queue's samples are kept")
		}
	})
}

// silentCluster has one other node, which answers with a report or never.
type silentCluster struct{ report *Report }

func (silentCluster) Members() map[string]Node {
	return map[string]Node{"1": {Name: "a"}, "2": {Name: "b", RAM: true}}
}

func (s silentCluster) Reports(ctx context.Context, _ Query) []*Report {
	if s.report == nil {
		<-ctx.Done()
		return nil
	}
	return []*Report{s.report}
}

func (silentCluster) Placements(context.Context, Query) map[Key]Placement {
	return map[Key]Placement{testKey: {First: "b"}}
}

func (silentCluster) CloseConnection(ctx context.Context, _, _ string) bool {
	<-ctx.Done()
	return false
}

func TestDepthIsTheServersAndCountsAreSummed(t *testing.T) {
	own := &oneQueue{share: QueueShare{Depth: Depth{Ready: 9}, Messages: Messages{Publish: {Count: 2}}}}
	other := &Report{Node: Node{Name: "b"}, Queues: []QueueShare{{Key: testKey, Serves: true, Depth: Depth{Ready: 5}, Messages: Messages{Publish: {Count: 3}}}}}
	q := queueOf(NewCollector(Options{Name: "a", Local: []Reporter{own}, Cluster: silentCluster{other}}))
	if q.Node != "b" || q.State != Running || q.Depth.Ready != 5 || q.Messages[Publish].Count != 5 {
		t.Errorf("got %+v", q)
	}
}

func TestSilentNodeIsLeftOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		replica := &oneQueue{share: QueueShare{Depth: Depth{Ready: 9}}}
		c := NewCollector(Options{Name: "a", Local: []Reporter{replica}, Cluster: silentCluster{}})
		s := c.Snapshot(t.Context(), Query{Parts: Nodes | Queues})
		if len(s.Nodes) != 2 || !s.Nodes[0].Running || s.Nodes[1].Running || !s.Nodes[1].RAM {
			t.Errorf("the nodes are %+v", s.Nodes)
		}
		if q := s.Queues[0]; q.State != Down || q.Node != "b" || q.Depth != (Depth{}) {
			t.Errorf("its queue is %+v", q)
		}
		if err := c.CloseConnection(t.Context(), "x", ""); !errors.Is(err, ErrNoSuchConnection) {
			t.Errorf("closing gave %v", err)
		}
	})
}

func TestTablesTravel(t *testing.T) {
	table := message.Table{}.With("nested", message.Nested(message.Table{}.With("n", message.Int32(7))))
	sent := Report{Connections: []Connection{{ClientProperties: Table{table}}, {}}}
	encoded, sendErr := mesh.Marshal(sent)
	got, err := mesh.Unmarshal[Report](encoded)
	if err = errors.Join(sendErr, err); err != nil {
		t.Fatal(err)
	} else if !got.Connections[0].ClientProperties.Equal(table) {
		t.Errorf("got %v", got.Connections[0].ClientProperties)
	}
}

func TestOvertakenRequestKeepsTheHistory(t *testing.T) {
	var h history
	at := func(second int64) time.Time { return time.Unix(second, 0) }
	rate := func(began, now int64, count uint64) float64 {
		c := Counter{Count: count}
		h.rate(at(began), at(now), series{counters: []*Counter{&c}})
		return c.Rate
	}
	rate(0, 0, 0)
	rate(4, 4, 400)
	if slow, next := rate(3, 5, 300), rate(6, 6, 600); slow != 60 || next != 100 {
		t.Errorf("the rates are %v and %v", slow, next)
	}
}

// steadyQueue has had 100 messages a second since a time.
type steadyQueue struct {
	oneQueue
	since time.Time
}

func (s *steadyQueue) Report(query Query, r *Report) {
	s.share.Messages[Publish].Count = uint64(time.Since(s.since) / (10 * time.Millisecond))
	s.oneQueue.Report(query, r)
}

func TestTheFirstRequestHasARate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := NewCollector(Options{Local: []Reporter{&steadyQueue{oneQueue{share: QueueShare{Serves: true}}, time.Now()}}})
		time.Sleep(time.Minute)
		if rate := queueOf(c).Messages[Publish].Rate; rate != 100 {
			t.Errorf("the rate is %v, want 100", rate)
		}
	})
}
