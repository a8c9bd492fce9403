package repair

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/warrenmq/warren/internal/meta"
	"github.com/warrenmq/warren/internal/queue"
	"github.com/warrenmq/warren/replication/raftcore"
	"github.com/warrenmq/warren/segment"
)

// leftToHeal is what is done about a damaged replica. Entries that a tool added
// or dropped would make it disagree with its peers.
const leftToHeal = "left as it is: a replica heals from its peers once its node runs"

// Replication describes this node's copy of a replicated log.
type Replication struct {
	// Members are names, or IDs where the metadata has no name.
	Members []string `json:"members"`
	// Term and Index are those of its last entry.
	Term  uint64 `json:"term"`
	Index uint64 `json:"index"`
	// FetchedFiles hold bodies that came from peers, and Unfetched counts the messages that have yet to.
	FetchedFiles int    `json:"fetched_files"`
	Unfetched    uint64 `json:"unfetched"`
}

func (r Replication) String() string {
	text := fmt.Sprintf("replicated on %s; term %d, index %d", strings.Trim(fmt.Sprintf("%q", r.Members), "[]"), r.Term, r.Index)
	if r.FetchedFiles > 0 {
		text += "; " + Count(r.FetchedFiles, "fetched file")
	}
	if r.Unfetched > 0 {
		text += "; " + Count(r.Unfetched, "message") + " not fetched yet"
	}
	return text
}

// Replica is a replicated log in a report.
type Replica struct {
	Identity
	Replication
}

func (r Replica) String() string { return r.Identity.String() + ": " + r.Replication.String() }

// isReplica reports whether a log has peers, which one with no checkpoint left cannot say itself.
// On a node that has left its cluster every log is a local one, as a boot makes it.
func (s *store) isReplica(t *target, q *queue.Offline) bool {
	return s.member() && (q.Replicated() || len(t.holders) > 1 && len(q.Files()) > 0)
}

func (s *store) describeReplica(t *target, q *queue.Offline, unfetched uint64) (r Replication, err error) {
	r.Members, r.Unfetched = []string{}, unfetched
	members := q.Members()
	if len(members) == 0 {
		members = t.holders
	}
	for _, id := range members {
		if node, known := s.meta.Get(meta.NodeKey(id)).(*meta.Node); known {
			id = node.Name
		}
		r.Members = append(r.Members, id)
	}
	slices.Sort(r.Members)
	for _, file := range slices.Backward(q.Files()) {
		if file.Fetched() {
			r.FetchedFiles++
		} else if r.Term == 0 && file.Generation == 0 && err == nil {
			r.Term, r.Index, err = lastEntry(file)
		}
	}
	return r, err
}

func lastEntry(file *segment.File) (term, index uint64, err error) {
	defer file.Rest()
	for r, err := range file.Records() {
		if err != nil {
			return 0, 0, err
		}
		term, index = max(term, r.Term), max(index, r.Index)
	}
	return raftcore.Elections(term), index, nil
}

// addReplica reports a log's replication, and leaves its damage to the cluster.
func (s *store) addReplica(e *examination, t *target, q *queue.Offline) error {
	replication, err := s.describeReplica(t, q, e.unfetched)
	e.Replicas = []Replica{{t.Identity, replication}}
	if e.damaged() {
		for i := range e.Findings {
			e.Findings[i].Heals, e.Findings[i].Action = true, leftToHeal
		}
	}
	return err
}

// countUnfetched reads a log again, to tell how many of the messages that could not be read were never there.
func (s *store) countUnfetched(t *target, q *queue.Offline) (uint64, error) {
	e, err := s.examineQueue(t, q, noIndex)
	if err != nil {
		return 0, err
	}
	return e.unfetched, nil
}

// makeLocal comes before a change to the log of a node that has left its cluster.
func makeLocal(q *queue.Offline) error {
	if !q.Replicated() {
		return nil
	}
	return q.MakeLocal()
}

// refuseReplica keeps an import out of a replicated log.
func (s *store) refuseReplica(t *target) error {
	return s.withQueue(t, func(q *queue.Offline) error {
		if s.isReplica(t, q) {
			return errors.New("it is replicated, and messages added to one copy would make the copies disagree: import into a node on its own, and publish from there")
		}
		return nil
	})
}
