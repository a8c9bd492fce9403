package fsm

import (
	"fmt"
	"hash"
	"hash/fnv"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/warrenmq/warren/index"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/stats"
	"github.com/warrenmq/warren/segment"
)

// world is all that surrounds a machine, made up from a seed: its log, its clock, its consumers and its targets.
type world struct {
	t      *testing.T
	random *rand.Rand
	// history sums up every step's effects, and seen counts what the run has exercised.
	history hash.Hash64
	seen    map[string]int
	// calm stops all faults, so that the queue can drain.
	calm bool
	// guessed says that the size of some waiting message was.
	guessed bool
	// clockWentBack says that some stamps may lie in the future.
	clockWentBack bool

	now     Time
	config  Config
	machine *Machine
	out     Effects
	wakeAt  Time
	// follower applies the same entries as state, and is never stepped.
	state, follower      State
	lastIndex, committed uint64
	durableMarks         map[segment.Lane]segment.MessageID

	messages map[segment.MessageID]*tracked
	clients  []*client
	// gotten holds what was Requested.
	gotten client
	// later has the driver's background work, which ends in any order.
	later         []func()
	routesVersion uint64

	admitted, acked uint64
	exits           stats.Exits
}

// tracked is a stored message, and what has been done with it.
type tracked struct {
	message.Message
	index           uint64
	delivered, held bool
	// acked says that a consumer has finished with it, and leftAt is when it entered the history.
	acked  bool
	leftAt Time
	// notBefore is when its back-off ends, and isEarly says that an operator has ended its wait.
	notBefore Time
	isEarly   bool
	// inFlight lasts from its first delivery under this leader until its end is recorded.
	inFlight           bool
	unreadable         bool
	targets, arrivedAt []segment.LogID
}

type client struct {
	Consumer
	held []Held
	// full has it take nothing, and claimed is the room that it has given all the same.
	full    bool
	claimed int
}

func newWorld(t *testing.T, seed uint64, seen map[string]int) *world {
	w := &world{
		t: t, random: rand.New(rand.NewPCG(seed, 0)), history: fnv.New64a(), seen: seen, now: 1_000_000,
		durableMarks: map[segment.Lane]segment.MessageID{}, messages: map[segment.MessageID]*tracked{}, routesVersion: 1,
	}
	switch w.random.IntN(5) {
	case 0:
		w.config.Scheduled = true
	case 1:
		w.config.MaxPriority = 3
	case 2:
		w.config.FixedPriorities, w.config.LooseLimit = true, true
	}
	w.config.SingleActiveConsumer = w.chance(5)
	if !w.config.Scheduled && w.chance(2) {
		w.config.Keys = Keys{Group: message.KeySource{Header: "key"}, Concurrency: []int{0, 1, 1, 2}[w.random.IntN(4)]}
	}
	w.drawConfig()
	w.restart()
	return w
}

func (w *world) chance(oneIn int) bool { return !w.calm && w.random.IntN(oneIn) == 0 }

func (w *world) drawLimit(oneIn int, most int64) Limit {
	if !w.chance(oneIn) {
		return Limit{}
	}
	return Limit{w.random.Int64N(most + 1), true}
}

func (w *world) drawConfig() {
	c := &w.config
	if c.Scheduled {
		return
	}
	c.MaxLength, c.MaxBytes, c.Overflow = w.drawLimit(2, 20), w.drawLimit(4, 300), Overflow(w.random.IntN(3))
	c.DeliveryLimit, c.CountsDeliveries = w.drawLimit(2, 2), w.chance(2)
	c.DefaultLimit = c.DeliveryLimit.Set && w.chance(2)
	c.DeadLetters, c.AtLeastOnce = w.chance(2), w.chance(2)
	c.Backoff = Backoff{OnFailure: w.chance(3), OnNack: w.chance(3), Min: 100, Max: 1000, Multiplier: w.random.Int64N(3)}
	c.Keep = Retention{Age: w.drawLimit(2, 20_000), Bytes: w.drawLimit(3, 2000)}
}

func (w *world) fail(format string, args ...any) {
	w.t.Helper()
	w.t.Fatalf("at %d, under %+v: %s", w.now, w.config, fmt.Sprintf(format, args...))
}

// restart is a crash or a failover that keeps the whole log.
func (w *world) restart() {
	if err := w.state.Restore(w.follower.Snapshot()); err != nil {
		w.fail("%v", err)
	}
	w.machine, w.clients, w.gotten, w.later = New(&w.state, w.config), nil, client{}, nil
	w.durableMarks[0] = max(w.durableMarks[0], w.state.lane(0).mark) // Recovery syncs what it has read.
	for _, m := range w.messages {
		m.held, m.inFlight, m.arrivedAt = false, false, nil // A letter that was on its way may go again.
	}
	w.run(&Committed{w.committed}, &RoutesChanged{w.routesVersion}, &Resumed{w.lastIndex})
}

func (w *world) log(r segment.Record) {
	w.lastIndex++
	r.Index = w.lastIndex
	for _, s := range []*State{&w.state, &w.follower} {
		if _, err := s.Apply(&r); err != nil {
			w.fail("%v", err)
		}
	}
}

// run steps until the machine has no question.
func (w *world) run(events ...Event) {
	w.step(events...)
	for steps := 0; w.out.AsksQuestion(); steps++ {
		if steps > 100_000 {
			w.fail("it keeps asking")
		}
		w.step(w.answer()...)
	}
	w.wakeAt = w.out.WakeAt
}

func (w *world) step(events ...Event) {
	live := w.state.live.Clone()
	w.machine.Step(w.now, events, &w.out)
	out, c := &w.out, &w.machine.contents
	reckoned := c.queuedBytes()
	defer func() {
		c.beginStep(w.now)
		if reckoned != c.queuedBytes() && !w.hasEstimates() {
			w.fail("the step went by %d queued bytes, and its commands left %d", reckoned, c.queuedBytes())
		}
	}()
	for i := range out.Commands.Len() {
		_, _ = w.history.Write(out.Commands.At(i))
		w.log(segment.Record{Kind: segment.KindCommand, Payload: out.Commands.At(i)})
		w.seen[fmt.Sprint("command ", out.Commands.At(i)[0])]++
	}
	w.checkDepartures(live)
	_, _ = fmt.Fprint(w.history, out.Exits, out.Send, string(out.Route.AppendTo(nil)), out.Inspection, out.Admission, out.WakeAt, out.AwaitCommit)
	for _, exit := range out.Exits {
		w.exits[exit.Reason] += exit.Count
		w.seen[fmt.Sprint("exit ", exit.Reason, exit.Reason.Drops())]++
	}
	for _, mark := range out.SyncMarks {
		w.later = append(w.later, func() {
			w.durableMarks[mark.id.Lane()] = max(w.durableMarks[mark.id.Lane()], mark.id)
			w.run(&MarkSynced{mark})
		})
	}
	if awaited := out.AwaitCommit; awaited != 0 {
		w.later = append(w.later, func() { w.commit(awaited) })
	}
	if turn := out.AwaitRecorded; turn != 0 {
		w.awaitRecorded(turn)
	}
	if job := out.Sort; job != nil {
		w.later = append(w.later, func() { w.release(job) })
	}
	for _, c := range out.Unclaim {
		w.clientOf(c).claimed--
	}
	if ids := out.Route; ids.Len() > 0 {
		w.later = append(w.later, func() { w.route(&ids) })
	}
}

// hasEstimates reports whether any message has been settled by a guess at its size.
func (w *world) hasEstimates() bool {
	return w.exits[stats.Damaged]+w.exits[stats.Purged] > 0 || w.guessed
}

func (w *world) commit(through uint64) {
	w.committed = max(w.committed, through)
	w.run(&Committed{w.committed})
}

func (w *world) clientOf(c *Consumer) *client {
	if c == nil {
		return &w.gotten
	}
	return w.clients[slices.IndexFunc(w.clients, func(other *client) bool { return &other.Consumer == c })]
}

func (w *world) answer() []Event {
	switch out := &w.out; {
	case len(out.Claims) > 0:
		claimed := &Claimed{Asked: len(out.Claims)}
		for ; claimed.Succeeded < claimed.Asked && !w.clientOf(out.Claims[claimed.Succeeded]).full; claimed.Succeeded++ {
			w.clientOf(out.Claims[claimed.Succeeded]).claimed++
			w.seen["claim"]++
		}
		return []Event{claimed}
	case out.Survey.IDs != nil:
		return w.survey(out.Survey)
	case len(out.Offers) > 0:
		return w.offer(out.Offers, out.Cutoff)
	}
	inspected := new(Inspected)
	for id := w.out.Inspection.Run.First; id < w.out.Inspection.Run.Next; id++ {
		m, halt, lost := w.read(id)
		if m == nil {
			inspected.Halt = halt
			return append([]Event{inspected}, lost...)
		}
		inspected.Heads = append(inspected.Heads, w.config.HeadOf(id, &m.Message))
		if w.config.Deadline(&m.Message) > w.out.Inspection.Until {
			break
		}
	}
	return []Event{inspected}
}

// read may meet a cold page, a full round or damage.
func (w *world) read(id segment.MessageID) (*tracked, Halt, []Event) {
	m := w.messages[id]
	switch {
	case m == nil || !w.state.live.Contains(id):
		w.fail("message %s is not live", id)
	case m.unreadable:
		var ids index.Set
		ids.Add(index.One(id))
		return nil, HaltNone, []Event{&Lost{new(w.machine.Unheld(&ids))}}
	case w.chance(40):
		w.later = append(w.later, func() { w.run() })
		return nil, []Halt{HaltPending, HaltRoundFull, HaltFailed}[w.random.IntN(3)], nil
	}
	return m, HaltNone, nil
}

func (w *world) offer(offers []Offer, cutoff Time) []Event {
	offered := &Offered{Offers: offers}
	for i := range offers {
		offer, c := &offers[i], w.clientOf(offers[i].Consumer)
		for id := offer.Run.First; id < offer.Run.Next; id++ {
			if c.full && !offer.Claimed {
				offered.Halt = HaltNoRoom
				return []Event{offered}
			}
			m, halt, lost := w.read(id)
			if m == nil {
				offered.Halt = halt
				return append([]Event{offered}, lost...)
			}
			if w.config.Deadline(&m.Message) < cutoff {
				offered.Halt, offered.Stale = HaltStale, Held{ID: id, Size: len(m.Body)}
				return []Event{offered}
			}
			w.deliver(c, offer, id, m)
		}
	}
	return []Event{offered}
}

func (w *world) deliver(c *client, offer *Offer, id segment.MessageID, m *tracked) {
	_, _ = fmt.Fprint(w.history, id, slices.Index(w.clients, c))
	switch {
	case m.held || w.state.Fate(id).Doomed:
		w.fail("message %s is delivered while it is held or doomed", id)
	case m.index > w.committed:
		w.fail("message %s is delivered before it is committed", id)
	case m.delivered && !offer.Redelivered:
		w.fail("message %s is delivered again with no flag", id)
	case !offer.Redelivered && id >= w.durableMarks[id.Lane()]:
		w.fail("message %s is delivered above the durable mark", id)
	case w.config.Deadline(&m.Message) < w.now-maxClockLag:
		w.fail("message %s is delivered after it expired", id)
	case !c.NoAck && c.prefetch > 0 && len(c.held) >= c.prefetch && !offer.Claimed:
		w.fail("a consumer is over its prefetch")
	case w.config.SingleActiveConsumer && offer.Consumer != nil && !offer.Claimed && offer.Consumer != w.machine.dispatcher.consumers.active:
		w.fail("a consumer that is not the active one gets a message")
	}
	if first, _ := w.machine.contents.ready.Seek(id.Lane().Start()); offer == &w.out.Offers[0] && offer.Run.First != first.First && !w.config.Keys.Group.IsSet() {
		w.fail("message %s passes %s", offer.Run.First, first.First)
	}
	w.checkTurn(id, m, offer)
	if offer.Claimed {
		c.claimed--
	}
	offer.Taken++
	offer.Bytes += int64(len(m.Body))
	m.delivered = true
	if c.NoAck {
		w.acked++
		m.acked = true
	} else {
		m.held, c.held = true, append(c.held, Held{ID: id, Size: len(m.Body)})
	}
	w.seen["delivery"]++
}

// route reads a parcel, and starts its sends.
func (w *world) route(ids *index.Set) {
	routed := &Routed{Failed: w.chance(20)}
	for id := range ids.IDs() {
		m := w.messages[id]
		if routed.Failed || m.unreadable && w.state.live.Contains(id) {
			break
		}
		routed.Letters = append(routed.Letters, w.letter(id, m))
	}
	var unreadable index.Set
	for id := range ids.IDs() {
		if w.messages[id].unreadable {
			unreadable.Add(index.One(id))
		}
	}
	w.run(&Lost{new(w.machine.Unheld(&unreadable))})
	w.step(routed)
	for _, send := range w.out.Send {
		w.later = append(w.later, func() { w.answerSend(send, routed.Letters) })
	}
	for w.out.AsksQuestion() {
		w.step(w.answer()...)
	}
	w.wakeAt = w.out.WakeAt
}

func (w *world) letter(id segment.MessageID, m *tracked) RoutedLetter {
	reason := w.state.Fate(id).Reason
	if w.config.Scheduled && !w.clockWentBack && !m.isEarly && w.state.live.Contains(id) && w.config.Deadline(&m.Message) > w.now {
		w.fail("message %s leaves before it is due", id)
	}
	letter := RoutedLetter{Held: Held{ID: id, Size: len(m.Body)}, Reason: reason, Targets: m.targets}
	letter.MustArrive = w.config.AtLeastOnce || w.config.Scheduled || reason == DefaultLimit
	switch {
	case len(m.targets) > 0:
	case reason == DefaultLimit:
		letter.Verdict = Keep
	case letter.MustArrive && !w.calm:
		letter.Verdict = []Verdict{AwaitRoute, AskAgain}[w.random.IntN(2)]
	default:
		letter.Verdict, letter.Exit = Drop, stats.DeadLetterUnroutable
	}
	return letter
}

func (w *world) answerSend(send Send, letters []RoutedLetter) {
	answered, trouble := &Answered{Target: send.Target}, Stored
	for _, position := range send.Positions {
		letter := &letters[position]
		m := w.messages[letter.ID]
		if w.chance(8) {
			trouble = Failed
		}
		result := trouble
		if result == Stored && letter.MustArrive && w.chance(8) {
			result = Refused
		}
		if result == Stored && slices.Contains(m.arrivedAt, send.Target) {
			w.fail("a target gets message %s twice", letter.ID)
		}
		if result == Stored {
			m.arrivedAt = append(m.arrivedAt, send.Target)
			w.seen["letter"]++
		}
		answered.Results = append(answered.Results, result)
	}
	w.run(answered)
}
