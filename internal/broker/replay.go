package broker

import (
	"cmp"
	"errors"
	"time"

	"github.com/warrenmq/warren/index"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/queue"
)

// replayBatch is how many messages share a sync at their target.
const replayBatch = 8192

// runOnHistory replays or erases one page of messages after another. Its query has an Until, so that it ends on a busy queue.
func (a *actionRunner) runOnHistory(q *Queue, served *queue.Queue, call *Inspection) (found Findings, err error) {
	query, action := call.Query, &call.Action
	query.History, query.Count, query.MaxBody = !q.IsStream(), replayBatch, 0
	var target *Queue
	if action.Verb == Replay {
		if target, err = a.findReplayTarget(q, call); err != nil {
			return found, err
		}
		if !action.DryRun {
			query.MaxBody = -1
		}
	}
	for started := time.Now(); ; {
		page, err := served.Browse(query)
		if err != nil {
			return found, err
		}
		found.Next, found.More = page.Next, page.More
		found.Skipped += int(page.Unreadable)
		switch {
		case action.DryRun || len(page.Entries) == 0:
			found.Done += len(page.Entries)
		case action.Verb == Erase:
			err = erase(served, page.Entries, &found)
		default:
			replay(target, page.Entries, query.Until, &found)
		}
		if err != nil || !found.More || found.Halted != "" || time.Since(started) > actionTime {
			return found, err
		}
		query.From, query.HasFrom = page.Next, true
	}
}

// findReplayTarget checks the user's right to publish to it, as a move does.
func (a *actionRunner) findReplayTarget(q *Queue, call *Inspection) (*Queue, error) {
	user, err := accessOfUser(a.users, call, q.vhost)
	if err != nil {
		return nil, err
	}
	name := cmp.Or(call.Action.Queue, q.Name())
	m := mover{router: newRouter(a.tables, user)}
	queues, err := m.findNamed(name)
	if err != nil || len(queues) == 0 {
		return nil, cmp.Or(err, queueNamed(q.vhost.name, name).notFound())
	}
	return queues[0], nil
}

func erase(served *queue.Queue, entries []queue.Entry, found *Findings) error {
	var ids index.Set
	for i := range entries {
		ids.Add(index.One(entries[i].ID))
	}
	count, err := served.History().Erase(&ids)
	found.Done += count
	return err
}

// replay publishes copies that arrive after a time, so that the same replay never comes to them. It halts at the first that is not taken.
func replay(target *Queue, entries []queue.Entry, after int64, found *Findings) {
	var parsed message.Parsed
	now := max(time.Now().UnixMilli(), after+1)
	to, how := []*Queue{target}, &storage{persistent: true}
	failures := queueTarget{queue: target, mustFit: true}.store(len(entries), func(b *batcher, i int) {
		m := &entries[i].Message
		hidden, keyReplaced := m.Hidden, m.KeyReplaced
		// It gets its own time to live anew, and loses that of the queue which it was in.
		if parsed.Read(m) != nil {
			m.TTL, m.HasTTL = 0, false
		}
		m.Hidden, m.KeyReplaced = hidden, keyReplaced
		m.Time, m.Replayed, m.RecentDeaths = now, true, 0
		b.add(m, to, how)
	})
	for i, err := range failures {
		switch {
		case err == nil:
			found.Done++
		case found.Halted != "":
		case errors.Is(err, queue.ErrRefused):
			found.Next, found.More, found.Halted = entries[i].ID, true, target.resource.String()+" is at its length limit"
		default:
			found.Next, found.More, found.Halted = entries[i].ID, true, target.resource.explain(err).Error()
		}
	}
}
