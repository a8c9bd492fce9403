package replication

import (
	"sync"

	"github.com/warrenmq/warren/internal/mesh"
)

// commitCall has an index. The leader answers with that entry's term once it is committed.
var commitCall = mesh.Procedure[forLog[uint64], uint64]{Name: "replica.commit", Lane: mesh.Replication}

// commitQuery has a follower ask its leader for news of a commit that somebody here waits for.
// Otherwise that comes only with the next append, or with a probe once the log is at rest.
type commitQuery struct {
	mu     sync.Mutex
	asking bool
	// due is the state to ask about next, or nil.
	due *LogState
}

// start does not block.
func (q *commitQuery) start(c *core, state *LogState) {
	q.mu.Lock()
	q.due = state
	wasAsking := q.asking
	q.asking = true
	q.mu.Unlock()
	if wasAsking {
		return
	}
	c.env.tasks.start(func() {
		for next := q.take(); next != nil; next = q.take() {
			askForCommit(c, next)
		}
	})
}

func (q *commitQuery) take() *LogState {
	q.mu.Lock()
	defer q.mu.Unlock()
	state := q.due
	q.due, q.asking = nil, state != nil
	return state
}

func askForCommit(c *core, state *LogState) {
	e, leader, last := c.env, c.following.leader(), state.LastIndex()
	if leader == "" || state.VisibleIndex() >= last {
		return
	}
	term, err := ask(e.ctx, callTimeout, e.peers.to(leader), commitCall, e.id, last)
	if err == nil && state.holds(last, term) && state.awaitSync(last) == nil {
		state.commit(last)
	}
}

func (r *replica) answerCommitQuery(index uint64) (term uint64, err error) {
	l := r.core.leader.Load()
	if l == nil {
		return 0, ErrMoved
	}
	l.proposer.appended(true)
	committed := l.state.awaitCommitted(index, callTimeout)
	term, known := l.state.termAt(index)
	if !committed || !known {
		return 0, ErrMoved
	}
	return term, nil
}
