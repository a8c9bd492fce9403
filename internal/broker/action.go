package broker

import (
	"bytes"
	"cmp"
	"slices"
	"sync"
	"time"

	"github.com/warrenmq/warren/index"
	"github.com/warrenmq/warren/internal/auth"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/queue"
	"github.com/warrenmq/warren/internal/stats"
	"github.com/warrenmq/warren/segment"
)

// An action on many messages takes this many at a time, and stops with a cursor after about this long.
const (
	actionBatch = 2048
	actionTime  = time.Second
)

// actionRunner carries out operators' actions on the queues that this node serves.
type actionRunner struct {
	tables   *tables
	users    *auth.Directory
	verifier *routeVerifier
	nodeName string
}

// run borrows one page of messages after another from a queue, and acts on each.
func (a *actionRunner) run(q *Queue, served *queue.Queue, call *Inspection) (found Findings, err error) {
	user, err := accessOfUser(a.users, call, q.vhost)
	if err != nil {
		return found, err
	}
	named, query := call.Query.IDs, call.Query
	m := &mover{router: newRouter(a.tables, user), action: &call.Action, from: q, takesAll: len(named) == 0}
	query.Count = actionBatch
	started := time.Now()
	for {
		if call.Action.Exchange != "" {
			// A message must not leave its queue by bindings that may be stale.
			if err := a.verifier.awaitCertainty(); err != nil {
				return found, err
			}
		}
		loan, err := served.Borrow(query)
		if err != nil {
			return found, err
		}
		done, err := m.act(loan)
		found.Next, found.More, found.Ends = loan.Next, loan.More, loan.Ends
		found.Done += done
		found.Skipped += len(loan.Entries) - done
		if len(named) > 0 {
			found.Skipped = len(named) - found.Done
		}
		outOfTime := len(named) == 0 && time.Since(started) > actionTime
		if err != nil || !loan.More || outOfTime {
			return found, err
		}
		query.From, query.HasFrom, query.Ends = loan.Next, true, loan.Ends
	}
}

// mover sends borrowed messages where an action says, with its user's permissions.
type mover struct {
	router router
	action *Action
	from   *Queue
	// takesAll says that the action goes through the whole queue.
	takesAll bool
}

// transfer is the borrowed messages that go to one queue.
type transfer struct {
	letters []*queue.Letter
	ids     []segment.MessageID
	taken   index.Set
}

// act acts on a loan, repays it, and counts the messages that are safe in all their targets. It stops at a refusal.
func (m *mover) act(loan *queue.Loan) (int, error) {
	var done index.Set
	if m.action.Verb == Remove {
		for i := range loan.Entries {
			done.Add(index.One(loan.Entries[i].ID))
		}
		return len(loan.Entries), loan.Repay(&done, stats.Removed, nil)
	}
	transfers, refusal := m.routeAll(loan, &done)
	taken := sendAll(transfers, &done)
	count := int(done.Len())
	if m.action.Keep {
		done, taken = index.Set{}, nil
	}
	return count, cmp.Or(refusal, loan.Repay(&done, stats.Moved, taken))
}

// routeAll sorts a loan's messages by target, up to the first that is refused. It adds those that have a route to routed.
func (m *mover) routeAll(loan *queue.Loan, routed *index.Set) (map[*Queue]*transfer, error) {
	transfers := map[*Queue]*transfer{}
	for i := range loan.Entries {
		id, letter := loan.Entries[i].ID, &queue.Letter{Message: loan.Entries[i].Message}
		queues, err := m.prepare(letter)
		if err != nil {
			return transfers, err
		}
		if len(queues) > 0 {
			routed.Add(index.One(id))
		}
		for _, q := range queues {
			if loan.IsCopied(q.log, id) && !m.action.Keep {
				continue
			}
			if transfers[q] == nil {
				transfers[q] = new(transfer)
			}
			t := transfers[q]
			t.letters, t.ids = append(t.letters, letter), append(t.ids, id)
		}
	}
	return transfers, nil
}

// sendAll sends to all targets at once, and takes what any of them did not take out of done. It returns what each took.
func sendAll(transfers map[*Queue]*transfer, done *index.Set) map[segment.LogID]*index.Set {
	var sending sync.WaitGroup
	for q, t := range transfers {
		sending.Go(func() {
			target := queueTarget{queue: q, mustFit: true}
			for i, err := range target.Accept(t.letters) {
				if err == nil {
					t.taken.Add(index.One(t.ids[i]))
				}
			}
		})
	}
	sending.Wait()
	taken := map[segment.LogID]*index.Set{}
	for q, t := range transfers {
		taken[q.log] = &t.taken
		for _, id := range t.ids {
			if !t.taken.Contains(id) {
				done.Remove(index.One(id))
			}
		}
	}
	return taken
}

// prepare edits and routes a letter. It returns its queues, which last until the next call.
func (m *mover) prepare(letter *queue.Letter) ([]*Queue, error) {
	moved := &letter.Message
	m.edit(moved)
	if err := m.router.read(moved); err != nil {
		return nil, err
	}
	// An edited message is the user's own, and may not claim to be another's.
	if m.action.HasBody || m.action.HasProperties {
		if err := m.router.checkSender(moved); err != nil {
			return nil, err
		}
	}
	queues, err := m.findQueues(moved)
	if err != nil || len(queues) == 0 {
		return nil, err
	}
	if m.takesAll && slices.Contains(queues, m.from) {
		return nil, nil // Back in its own queue it would be met again, for ever.
	}
	if moved.EnvelopeBytes() > segment.MaxEnvelopeBytes {
		return nil, invalid(segment.ErrEnvelopeTooLarge)
	}
	letter.Delay, letter.DelayedProperties = m.router.finder.route.delay, moved.Properties
	m.router.finder.parsed.HideBCC(moved)
	return queues, nil
}

// edit makes a message one that is published now, with the action's changes.
func (m *mover) edit(moved *message.Message) {
	moved.Time = time.Now().UnixMilli()
	moved.RecentDeaths, moved.Mandatory = 0, false
	if m.action.HasProperties && !bytes.Equal(m.action.Properties, moved.AMQP091()) {
		moved.Format, moved.Properties = message.FormatAMQP091, m.action.Properties
	}
	if m.action.HasBody {
		moved.SetBody(m.action.Body)
	}
	if m.action.HasKey {
		moved.RoutingKey = []byte(m.action.RoutingKey)
	}
}

// findQueues routes the message that has been read.
func (m *mover) findQueues(moved *message.Message) ([]*Queue, error) {
	switch {
	case m.action.Verb == Return:
		name := undoDeath(moved, m.router.finder.parsed.Properties.Headers)
		if name == "" {
			return nil, nil
		}
		return m.findNamed(name)
	case m.action.Queue != "":
		queues, err := m.findNamed(m.action.Queue)
		if err == nil && len(queues) == 0 {
			err = queueNamed(m.from.vhost.name, m.action.Queue).notFound()
		}
		return queues, err
	}
	moved.Exchange = []byte(m.action.Exchange)
	err := m.router.findRoute(moved.Exchange)
	return m.router.finder.route.queues, err
}

// findNamed goes through the default exchange, but leaves the message its own exchange and key.
func (m *mover) findNamed(name string) ([]*Queue, error) {
	parsed := &m.router.finder.parsed
	parsed.Keys = append(parsed.Keys[:0], []byte(name))
	err := m.router.findRoute(nil)
	return m.router.finder.route.queues, err
}
