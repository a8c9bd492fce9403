package stats

import (
	"testing"
	"time"

	"github.com/warrenmq/warren/internal/mesh"
	"github.com/warrenmq/warren/internal/message"
)

// FuzzReport merges what another node answers. It may add figures, but never queues, and it hides nothing of this node's.
func FuzzReport(f *testing.F) {
	table := Table{message.Table{}.With("x-priority", message.Int32(1))}
	seed, err := mesh.Marshal(&Report{
		Node:        Node{Name: "b"},
		Connections: []Connection{{Name: "c"}, {Name: "d"}},
		Channels:    []Channel{{Name: "c (1)"}},
		Consumers:   []Consumer{{Queue: "q", Activity: Waiting, Arguments: table}, {Queue: "q", Activity: Waiting}},
		Links:       []Link{{}, {}},
		Queues:      []QueueShare{{Key: testKey, Serves: true, IdleSince: time.Unix(1, 0).UTC()}, {Key: Key{"/", "other"}}},
		Exchanges:   []Exchange{{Name: "x"}},
		VHosts:      map[string]*VHost{"": {Connections: 1}},
	})
	if err != nil {
		f.Fatal(err)
	}
	f.Add(seed)
	f.Fuzz(func(t *testing.T, answer []byte) {
		other, err := mesh.Unmarshal[*Report](answer)
		if err != nil || other == nil {
			return
		}
		own := &oneQueue{share: QueueShare{Serves: true, Depth: Depth{Ready: 9}}}
		c := NewCollector(Options{Name: "a", Local: []Reporter{own}, Cluster: silentCluster{other}})
		s := c.Snapshot(t.Context(), Query{Parts: Nodes | Queues | Exchanges | VHosts | Connections | Channels | Links})
		if len(s.Queues) != 1 || s.Queues[0].Node != "a" || s.Queues[0].Depth.Ready != 9 || len(s.Connections) != len(other.Connections) {
			t.Fatalf("merged into %+v", s)
		}
	})
}
