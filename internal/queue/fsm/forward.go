package fsm

import (
	"slices"

	"github.com/warrenmq/warren/index"
	"github.com/warrenmq/warren/internal/stats"
	"github.com/warrenmq/warren/segment"
)

const (
	// Doomed messages leave in parcels of at most this much, each of which shares one sync at each target.
	parcelMessages = 4096
	ParcelBytes    = 1 << 20
	// parcelPatienceMillis is how long the next parcel waits for this one's targets. Slower ones answer later.
	parcelPatienceMillis = 100
	// routeRetryMillis is how long the next parcel waits after one could not be read.
	routeRetryMillis = 250
)

// RoutedLetter is a doomed message, and where it should go.
type RoutedLetter struct {
	Held
	Reason  Reason
	Targets []segment.LogID
	// MustArrive has it wait for a target that refuses it.
	MustArrive bool
	// Verdict is about the targets that it lacks, and Exit the reason if that is Drop.
	Verdict Verdict
	Exit    stats.Exit
}

// Verdict says what becomes of a letter apart from going to its targets.
type Verdict uint8

// The verdicts.
const (
	// Deliver needs no more than the letter's targets.
	Deliver Verdict = iota
	// Drop gives up a letter with no targets.
	Drop
	// Keep gives a letter with no targets back to its queue's consumers.
	Keep
	// AwaitRoute keeps it until the routes change, though any targets that it has get it now.
	AwaitRoute
	// AskAgain is AwaitRoute for a node that may not know the latest routes.
	AskAgain
)

// Send is the part of a parcel that goes to one target.
type Send struct {
	Target segment.LogID
	// Positions are among the letters of the step's Routed.
	Positions []int
}

// Result is what a target did with a letter.
type Result uint8

// The results.
const (
	Stored Result = iota
	// Refused is a length limit's answer.
	Refused
	Failed
)

// forwarder takes doomed messages through routing and to their targets. A message is
// settled only once it is safe in all of them, so a crash may repeat it but cannot lose it.
type forwarder struct {
	outbox        outbox
	routesVersion uint64
	// routing is the parcel that the driver is reading, if it is.
	routing *selection
	// awaited has the last parcel's targets that have yet to answer. The next parcel waits for them until notBefore.
	awaited   map[segment.LogID]bool
	notBefore Time
	// answered has the targets whose results have yet to be collected.
	answered []segment.LogID
}

func (f *forwarder) isWaiting(now Time) bool { return now < f.notBefore }

// isIdle reports whether new letters would leave at once.
func (f *forwarder) isIdle(now Time) bool {
	return f.routing == nil && !f.isWaiting(now) && f.outbox.fresh.Len() == 0
}

func (f *forwarder) inTransit() bool { return f.outbox.inTransit() }

// advance asks for the next parcel to be routed, if it is time for one.
func (f *forwarder) advance(now Time, c *contents, out *Effects) {
	f.collectDueAnswers(now, c, out)
	if f.isWaiting(now) {
		out.wakeBy(f.notBefore)
		return
	}
	if f.routing != nil || f.outbox.isEmpty() {
		return
	}
	f.outbox.schedulePass(now, f.routesVersion, c.state.doomedBytes)
	if chosen := f.outbox.next(now, parcelMessages); chosen.ids.Len() > 0 {
		f.routing, out.Route = &chosen, chosen.ids
		return
	}
	out.wakeBy(f.outbox.nextDue(now, f.routesVersion))
}

func (e *RoutesChanged) apply(m *Machine) { m.forwarder.routesVersion = e.Version }

func (e *Routed) apply(m *Machine) {
	f, c := &m.forwarder, &m.contents
	if m.stopped {
		return
	}
	var parcel index.Set
	for i := range e.Letters {
		parcel.Add(index.One(e.Letters[i].ID))
	}
	f.outbox.unfile(&parcel)
	filing := filing{outbox: &f.outbox, contents: c, out: m.out, retried: f.routing.retried, sends: map[segment.LogID]int{}}
	for i := range e.Letters {
		filing.file(i, &e.Letters[i])
	}
	filing.finish(m.now)

	f.routing, f.notBefore, f.awaited = nil, 0, map[segment.LogID]bool{}
	for _, send := range m.out.Send {
		f.awaited[send.Target] = true
		f.notBefore = m.now + parcelPatienceMillis
	}
	if e.Failed {
		f.awaited, f.notBefore = nil, m.now+routeRetryMillis
	}
}

// filing notes what each letter of a routed parcel waits for, and ends those that wait for nothing.
type filing struct {
	outbox   *outbox
	contents *contents
	out      *Effects
	retried  map[segment.LogID]*index.Set
	// sends has each target's place in out.Send, or is negative if older letters go to it first.
	sends       map[segment.LogID]int
	ended, kept tally
}

func (f *filing) file(position int, letter *RoutedLetter) {
	o, state := f.outbox, f.contents.state
	if _, doomed := state.doomed.reasonOf(letter.ID); !doomed {
		return // It was purged while it was being read.
	}
	waits := letter.Verdict == AwaitRoute || letter.Verdict == AskAgain
	if waits {
		o.unroutable.Add(index.One(letter.ID))
	}
	if letter.Verdict == AskAgain {
		o.routesVersion = 0
	}
	for _, target := range letter.Targets {
		if !state.sparse.copied.has(target, letter.ID) {
			f.owe(target, position, letter)
			waits = true
		}
	}
	switch {
	case waits || o.isSending(letter.ID):
	case state.sparse.copied.hasAnywhere(letter.ID):
		f.ended.addOne(letter.Held)
		countForwarded(letter.Reason, &f.contents.config, f.out)
	case letter.Verdict == Keep:
		f.kept.addOne(letter.Held)
	default:
		f.ended.addOne(letter.Held)
		f.out.count(letter.Exit, 1)
	}
}

// owe files a letter under a target, and sends it now unless that would pass older ones.
func (f *filing) owe(target segment.LogID, position int, letter *RoutedLetter) {
	retried := f.retried[target]
	place, known := f.sends[target]
	if !known {
		place = -1
		if b := f.outbox.backlogs[target]; b == nil || b.sending.Len() == 0 && (b.owed.Len() == 0 || retried != nil) {
			place = len(f.out.Send)
			f.out.Send = append(f.out.Send, Send{Target: target})
		}
		f.sends[target] = place
	}
	b := f.outbox.owe(target, letter.ID)
	if place >= 0 && (retried == nil || retried.Contains(letter.ID)) {
		b.sending.Add(index.One(letter.ID))
		b.letters = append(b.letters, *letter)
		f.out.Send[place].Positions = append(f.out.Send[place].Positions, position)
	}
}

func (f *filing) finish(now Time) {
	f.out.Send = slices.DeleteFunc(f.out.Send, func(s Send) bool { return len(s.Positions) == 0 })
	f.outbox.tidy()
	f.contents.settleDoomed(&f.ended, true, f.out)
	if f.kept.ids.Len() > 0 {
		f.out.Commands.add(command{op: opRevive, first: uint64(f.kept.bytes)}, &f.kept.ids)
		f.contents.loggedBytes -= f.kept.bytes
		f.contents.retryLater(now, &f.kept.ids, f.out)
	}
}

func countForwarded(reason Reason, config *Config, out *Effects) {
	if !config.Scheduled {
		out.count(reason.DeadLettered(), 1)
	}
}

func (e *Answered) apply(m *Machine) {
	f := &m.forwarder
	f.outbox.backlogs[e.Target].results = slices.Clone(e.Results)
	f.answered = append(f.answered, e.Target)
	if f.awaited[e.Target] {
		delete(f.awaited, e.Target)
		if len(f.awaited) == 0 {
			f.notBefore = 0
		}
	}
}

// collectDueAnswers waits for a whole parcel's, so that its letters need no record of which target has them.
func (f *forwarder) collectDueAnswers(now Time, c *contents, out *Effects) {
	if len(f.awaited) == 0 || !f.isWaiting(now) {
		f.collectAnswers(now, c, out)
	}
}

// collectAnswers settles the letters that all their targets have taken, and logs which targets have the others.
func (f *forwarder) collectAnswers(now Time, c *contents, out *Effects) {
	if len(f.answered) == 0 {
		return
	}
	var letters []RoutedLetter
	// Stored has the letters that some target stored, and anyTaken also those that one was free to refuse.
	var stored, anyTaken index.Set
	taken := make([]index.Set, len(f.answered))
	for i, target := range f.answered {
		b := f.outbox.backlogs[target]
		for j, letter := range b.letters {
			result := b.results[j]
			dropped := result == Refused && !letter.MustArrive
			if result != Stored && !dropped || !b.owed.Contains(letter.ID) {
				continue
			}
			if dropped {
				out.count(stats.DeadLetterRefused, 1)
			} else {
				stored.Add(index.One(letter.ID))
			}
			taken[i].Add(index.One(letter.ID))
			letters = append(letters, letter)
		}
		anyTaken.AddSet(&taken[i])
		f.outbox.answered(target, &taken[i], now)
	}
	finished := f.outbox.finished(&anyTaken)
	f.outbox.forget(&finished)
	for i, target := range f.answered {
		taken[i].RemoveSet(&finished)
		if taken[i].Len() > 0 {
			out.Commands.add(copiedTo(target), &taken[i])
		}
	}
	f.answered = nil

	var ended tally
	for _, letter := range letters {
		if finished.Remove(index.One(letter.ID)) == 0 {
			continue
		}
		ended.addOne(letter.Held)
		if stored.Contains(letter.ID) || c.state.sparse.copied.hasAnywhere(letter.ID) {
			countForwarded(letter.Reason, &c.config, out)
		}
	}
	c.settleDoomed(&ended, true, out)
}

// drop settles doomed messages whose sizes are not known.
func (f *forwarder) drop(ids *index.Set, readable bool, c *contents, out *Effects) {
	if ids.Len() == 0 {
		return
	}
	f.outbox.forget(ids)
	c.settleDoomed(&tally{*ids, share(c.state.doomedBytes, ids.Len(), c.state.doomed.count())}, readable, out)
}
