package queue

import (
	"cmp"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/warrenmq/warren/index"
	"github.com/warrenmq/warren/internal/stats"
	"github.com/warrenmq/warren/pager"
	"github.com/warrenmq/warren/segment"
)

const (
	// A parcel has at most this much, and shares one sync at each target.
	forwardMessages = 4096
	forwardBytes    = 1 << 20
	// parcelPatience is how long the next parcel waits for this one's targets. Slower ones answer in the background.
	parcelPatience = 100 * time.Millisecond
	// A queue that stops waits this long for answers, so that few letters are sent twice.
	handOverGrace = 50 * time.Millisecond
	stopGrace     = 2 * time.Second
	// transitPatience bounds how long a purge or a deletion waits for letters on their first try.
	transitPatience = time.Second
)

// forwarding is the state of the goroutine that sends dead or due messages on.
// A message is settled only once it is safe in all its targets, so a crash may
// repeat it but cannot lose it.
type forwarding struct {
	outbox outbox
	active bool
	// paused holds it back after an error, until the keeper's next visit.
	paused bool
	// holds counts the loans that a scheduled queue waits for.
	holds    int
	schedule *schedule
	running  sync.WaitGroup

	// unanswered counts the consignments that are with their targets, and answered has those that have come back.
	unanswered int
	answered   []*consignment
	// cancelled closes when an ended queue waits for answers no longer.
	cancelled chan struct{}
}

// parcel is messages that have been read, and are on their way out.
type parcel struct {
	letters []Letter
	// stored has each letter's ID and the size of its body.
	stored []Held
	size   int
}

// consignment is the part of a parcel that goes to one target.
type consignment struct {
	target   Target
	letters  []*Letter
	stored   []Held
	failures []error
}

func (p *parcel) full() bool { return len(p.letters) >= forwardMessages || p.size >= forwardBytes }

// put copies a message in: a target may keep it for longer than a reader can.
func (p *parcel) put(id segment.MessageID, m *segment.Message) {
	p.letters = append(p.letters, Letter{Message: m.Clone()})
	p.stored = append(p.stored, Held{ID: id, Size: len(m.Body)})
	p.size += len(m.Body) + m.EnvelopeBytes()
}

func (p *parcel) tally() (t tally) {
	for _, one := range p.stored {
		t.add(index.One(one.ID), int64(one.Size))
	}
	return t
}

// cancel stops the wait for answers, after a grace that suits why the queue ends.
func (f *forwarding) cancel(reason error) {
	grace := handOverGrace
	if errors.Is(reason, ErrClosed) {
		grace = stopGrace
	}
	if f.unanswered == 0 || errors.Is(reason, ErrDeleted) {
		close(f.cancelled)
	} else {
		time.AfterFunc(grace, func() { close(f.cancelled) })
	}
}

// forward starts the goroutine if it has work, and otherwise sees that it will be looked at again.
func (q *Queue) forward() {
	f := &q.forwarding
	if f.active || f.paused || f.holds > 0 || q.ended != nil || q.following {
		return
	}
	if !q.config.Scheduled && len(f.answered) == 0 && !q.outboxDue() {
		return
	}
	f.active = true
	f.running.Go(q.runForwarder)
}

// outboxDue reports whether the outbox has work now, and sets a reminder for any later.
func (q *Queue) outboxDue() bool {
	now := q.node.uptime()
	due := q.forwarding.outbox.nextDue(now, q.spec.Outlet.RoutesVersion())
	if due > now && due != never {
		q.remindAt(due)
	}
	return due <= now
}

func (q *Queue) runForwarder() {
	f := &q.forwarding
	reader := q.node.pager.NewReader(q.machine.catalog, nil)
	reader.Fresh, reader.Mode = true, pager.Lazy
	defer reader.Rest()
	defer reader.Wait()
	q.mu.Lock()
	defer q.mu.Unlock()
	var err error
	for more := true; more && err == nil && q.ended == nil && f.holds == 0; {
		more, err = q.forwardStep(reader)
		reader.Release()
		q.progress.Broadcast()
	}
	q.takeAnswers()
	f.active, f.paused = false, err != nil
	if f.paused && q.ended == nil {
		q.warn("forwarding messages", err)
		q.touch()
	}
	q.progress.Broadcast()
}

// forwardStep sends one parcel, and reports whether there may be more.
func (q *Queue) forwardStep(reader *pager.Reader) (more bool, err error) {
	q.takeAnswers()
	if q.outboxDue() {
		err = q.forwardDoomed(reader)
	}
	if q.config.Scheduled && err == nil && q.ended == nil {
		more, err = q.advanceSchedule(reader)
	}
	return more || len(q.forwarding.answered) > 0 || q.outboxDue(), err
}

// unlocked runs a step that may wait. The caller holds the lock.
func (q *Queue) unlocked(step func() error) error {
	q.mu.Unlock()
	defer q.mu.Lock()
	return step()
}

// asLost separates the news of a lost run from other errors.
func asLost(err error) (index.Run, error) {
	if lost, ok := errors.AsType[*pager.LostError](err); ok {
		return lost.Run, nil
	}
	return index.Run{}, err
}

// forwardDoomed reads and sends the outbox's next parcel.
func (q *Queue) forwardDoomed(reader *pager.Reader) error {
	chosen := q.forwarding.outbox.next(q.node.uptime(), q.spec.Outlet.RoutesVersion(), forwardMessages)
	var out parcel
	lost, err := asLost(q.unlocked(func() error {
		for id := range chosen.ids.IDs() {
			m, err := reader.Read(id)
			if err != nil {
				return err
			}
			out.put(id, m)
			reader.Release()
			if out.full() {
				break
			}
		}
		return nil
	}))
	if err != nil || q.ended != nil {
		return err
	}
	if q.config.Scheduled {
		out.sortByDueTime()
	}
	if err = q.send(&out, chosen.retried); err != nil || q.ended != nil || lost.Len() == 0 {
		return err
	}
	doomed := q.machine.allDoomed()
	return q.lose(&doomed, lost)
}

// send routes a parcel of doomed messages, hands each target its part, and waits a while for their answers.
func (q *Queue) send(out *parcel, retried map[segment.LogID]*index.Set) error {
	for i, one := range out.stored {
		out.letters[i].Reason, _ = q.machine.reasonOf(one.ID)
	}
	// Another leader would not know of a death that is not committed.
	if err := q.awaitCommit(); err != nil {
		return err
	}
	_ = q.unlocked(func() error {
		q.spec.Outlet.Route(out.letters)
		return nil
	})
	if q.ended != nil {
		return nil
	}
	var sending sync.WaitGroup
	for _, c := range q.file(out, retried) {
		q.forwarding.unanswered++
		sending.Add(1)
		q.forwarding.running.Go(func() {
			defer sending.Done()
			q.deliverTo(c)
		})
	}
	done := make(chan struct{})
	go func() {
		sending.Wait()
		close(done)
	}()
	_ = q.unlocked(func() error {
		select {
		case <-done:
		case <-time.After(parcelPatience):
		}
		return nil
	})
	q.takeAnswers()
	return nil
}

// file notes what each routed letter waits for, ends those that wait for nothing, and returns what can be sent now.
func (q *Queue) file(out *parcel, retried map[segment.LogID]*index.Set) []*consignment {
	o := &q.forwarding.outbox
	all := out.tally()
	o.unfile(&all.set)
	var consignments []*consignment
	// A target that has older messages waiting, or on their way, has a nil entry.
	byTarget := map[segment.LogID]*consignment{}
	var ended, kept tally
	for i, one := range out.stored {
		letter := &out.letters[i]
		if _, doomed := q.machine.reasonOf(one.ID); !doomed {
			continue // It was purged while it was being read.
		}
		waits := letter.Verdict == AwaitRoute || letter.Verdict == AskAgain
		if waits {
			o.unroutable.Add(index.One(one.ID))
		}
		if letter.Verdict == AskAgain {
			o.routesVersion = 0
		}
		for _, target := range letter.Targets {
			id := target.ID()
			if q.machine.isCopied(id, one.ID) {
				continue
			}
			c, known := byTarget[id]
			if b := o.backlogs[id]; !known && (b == nil || b.sending.Len() == 0 && (b.owed.Len() == 0 || retried[id] != nil)) {
				c = &consignment{target: target}
				consignments = append(consignments, c)
			}
			byTarget[id], waits = c, true
			b := o.owe(id, one.ID)
			if c != nil && (retried[id] == nil || retried[id].Contains(one.ID)) {
				b.sending.Add(index.One(one.ID))
				c.letters, c.stored = append(c.letters, letter), append(c.stored, one)
			}
		}
		switch {
		case waits || o.isSending(one.ID):
		case q.machine.isCopiedAnywhere(one.ID):
			ended.add(index.One(one.ID), int64(one.Size))
			q.countForwarded(letter.Reason, 1)
		case letter.Verdict == Keep:
			kept.add(index.One(one.ID), int64(one.Size))
		default:
			ended.add(index.One(one.ID), int64(one.Size))
			q.count(letter.Exit, 1)
		}
	}
	o.tidy()
	q.flushTally(&ended, command{op: opForwarded})
	q.revive(&kept)
	return slices.DeleteFunc(consignments, func(c *consignment) bool { return len(c.letters) == 0 })
}

// revive takes back messages that the default limit doomed, and that have nowhere to go.
func (q *Queue) revive(kept *tally) {
	if kept.set.Len() == 0 {
		return
	}
	q.record(command{op: opRevive, first: uint64(kept.bytes)}, &kept.set)
	q.retryLater(&kept.set)
	if !q.config.DefaultLimit {
		q.retries.releaseAll(&q.ready)
	}
	q.turn(time.Now().UnixMilli())
}

// deliverTo waits for a target's answer, unless the queue ends first. The caller does not hold the lock.
func (q *Queue) deliverTo(c *consignment) {
	f := &q.forwarding
	answer := make(chan []error, 1)
	go func() { answer <- c.target.Accept(c.letters) }()
	select {
	case c.failures = <-answer:
	case <-f.cancelled:
		return
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	f.unanswered--
	f.answered = append(f.answered, c)
	if q.ended != nil || f.paused || f.holds > 0 {
		q.takeAnswers()
	}
	q.forward()
}

// takeAnswers settles the messages that all their targets have taken, and logs which targets have the others.
func (q *Queue) takeAnswers() {
	f := &q.forwarding
	answered := f.answered
	f.answered = nil
	if len(answered) == 0 || errors.Is(q.ended, ErrDeleted) {
		return
	}
	now := q.node.uptime()
	taken := make([]index.Set, len(answered))
	// Arrived has the messages that some target stored, and anyTaken also those that one was free to refuse.
	var arrived, anyTaken index.Set
	var refused uint64
	for i, c := range answered {
		for j, err := range c.failures {
			one := index.One(c.stored[j].ID)
			switch {
			case err == nil:
				arrived.Add(one)
				taken[i].Add(one)
			case errors.Is(err, ErrRefused) && !c.letters[j].MustArrive:
				refused++
				taken[i].Add(one)
			}
		}
		anyTaken.AddSet(&taken[i])
		f.outbox.answered(c.target.ID(), &taken[i], now)
	}
	q.count(stats.DeadLetterRefused, refused)
	doomed := q.doomedAmong(&anyTaken)
	finished := f.outbox.finished(&doomed)
	f.outbox.forget(&finished)
	doomed.RemoveSet(&finished)
	for i, c := range answered {
		if partly := taken[i].Common(&doomed); partly.Len() > 0 {
			q.record(copiedTo(c.target.ID()), &partly)
		}
	}
	q.settleForwarded(answered, &finished, &arrived)
}

func (q *Queue) doomedAmong(ids *index.Set) (doomed index.Set) {
	for reason := range reasons {
		doomed.AddSet(new(ids.Common(&q.machine.doomed[reason])))
	}
	return doomed
}

// settleForwarded ends the finished messages, whose sizes and reasons are in the consignments.
func (q *Queue) settleForwarded(answered []*consignment, finished, arrived *index.Set) {
	var ended tally
	var forwarded [reasons]uint64
	for _, c := range answered {
		for j, one := range c.stored {
			if finished.Remove(index.One(one.ID)) == 0 {
				continue
			}
			ended.add(index.One(one.ID), int64(one.Size))
			if arrived.Contains(one.ID) || q.machine.isCopiedAnywhere(one.ID) {
				forwarded[c.letters[j].Reason]++
			}
		}
	}
	for reason := range reasons {
		q.countForwarded(reason, forwarded[reason])
	}
	q.flushTally(&ended, command{op: opForwarded})
	q.progress.Broadcast()
}

func (q *Queue) countForwarded(reason Reason, messages uint64) {
	if !q.config.Scheduled {
		q.count(reason.DeadLettered(), messages)
	}
}

// dropDoomed settles doomed messages whose sizes are not known.
func (q *Queue) dropDoomed(ids *index.Set) {
	if ids.Len() == 0 {
		return
	}
	estimate := share(q.machine.doomedBytes, ids.Len(), q.machine.doomedCount())
	q.forwarding.outbox.forget(ids)
	q.record(command{op: opForwarded, first: uint64(estimate)}, ids)
}

// AwaitForwarding waits a while for the dead letters that are on their first try, so
// that a purge or a deletion does not take what a client has just rejected.
func (q *Queue) AwaitForwarding() {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.opened == nil {
		return
	}
	waiting := func() bool {
		return q.ended == nil && !q.following && !q.forwarding.paused && q.forwarding.outbox.inTransit()
	}
	q.awaitProgress(transitPatience, waiting)
}

// awaitProgress waits while a condition holds, but no longer than patience. The caller holds the lock.
func (q *Queue) awaitProgress(patience time.Duration, waiting func() bool) {
	if !waiting() {
		return
	}
	overdue := false
	timer := time.AfterFunc(patience, func() {
		q.mu.Lock()
		defer q.mu.Unlock()
		overdue = true
		q.progress.Broadcast()
	})
	defer timer.Stop()
	for !overdue && waiting() {
		q.progress.Wait()
	}
}

// sortByDueTime orders a scheduled queue's parcel, which was read in order of ID.
func (p *parcel) sortByDueTime() {
	order := make([]int, len(p.letters))
	for i := range order {
		order[i] = i
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(dueTime(&p.letters[a].Message), dueTime(&p.letters[b].Message)) })
	letters, stored := slices.Clone(p.letters), slices.Clone(p.stored)
	for i, from := range order {
		p.letters[i], p.stored[i] = letters[from], stored[from]
	}
}
