package fsm

import (
	"bytes"
	"flag"
	"fmt"
	"slices"
	"testing"

	"github.com/warrenmq/warren/index"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/stats"
	"github.com/warrenmq/warren/segment"
)

var (
	firstSeed = flag.Uint64("seed", 1, "the model test's first seed")
	seeds     = flag.Uint64("seeds", 150, "how many seeds it runs")
)

// Every feature is on at once. Each seed runs twice, and must give the same history.
func TestModel(t *testing.T) {
	seen := map[string]int{}
	for seed := *firstSeed; seed < *firstSeed+*seeds && !t.Failed(); seed++ {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			if first, second := play(t, seed, seen), play(t, seed, map[string]int{}); first != second {
				t.Error("the same seed gave two histories")
			}
		})
	}
	if *seeds < 100 || t.Failed() {
		return
	}
	wanted := []string{"delivery", "claim", "letter", "refusal", "retrying", "resend", "delayed", "keyed delivery", "repeat"}
	for _, op := range []opcode{opSettle, opDoom, opReturn, opMark, opRefuse, opForwarded, opRevive, opCopied, opForget, opPostpone, opReplace} {
		wanted = append(wanted, fmt.Sprint("command ", byte(op)))
	}
	for _, exit := range []stats.Exit{stats.Purged, stats.Damaged, stats.Moved, stats.DeadLetterUnroutable} {
		wanted = append(wanted, fmt.Sprint("exit ", exit, exit.Drops()))
	}
	for reason := range reasons {
		wanted = append(wanted, fmt.Sprint("exit ", reason.Dropped(), true), fmt.Sprint("exit ", reason.DeadLettered(), false))
	}
	for _, how := range []Ending{EndAcked, EndPurged, EndMoved, EndRejected, EndExpired, EndOverflowed, EndDeliveryLimit} {
		wanted = append(wanted, "ending "+how.String())
	}
	for _, what := range wanted {
		if seen[what] == 0 {
			t.Errorf("no seed had any %s", what)
		}
	}
}

func play(t *testing.T, seed uint64, seen map[string]int) (history uint64) {
	w := newWorld(t, seed, seen)
	moves := []func(){
		w.publish, w.publish, w.publish, w.subscribe, w.cancel, w.get, w.settle, w.settle, w.settle, w.toggleRoom,
		w.finishWork, w.finishWork, w.finishWork, w.finishWork, w.passTime, w.passTime, w.rarely,
	}
	for range 300 {
		moves[w.random.IntN(len(moves))]()
		w.checkCounts()
		w.checkHistory()
		if w.chance(10) {
			w.comeToRest()
			w.checkRest()
		}
	}
	w.drain()
	return w.history.Sum64()
}

func (w *world) publish() {
	var batch segment.Batch
	var stored []*tracked
	for range 1 + w.random.IntN(8) {
		m := &tracked{Message: message.Message{Time: w.now, Priority: uint8(w.random.IntN(8)), Body: make([]byte, w.random.IntN(40))}}
		m.HasTTL = w.chance(3) || w.config.Scheduled
		if m.HasTTL {
			m.TTL = w.random.Int64N(4) * 500
		}
		if w.config.Keys.Group.IsSet() {
			m.Group = w.random.Uint64N(4)
		}
		if !w.config.Scheduled && w.chance(6) {
			m.DueAt = w.now + 1 + w.random.Int64N(3000)
		}
		for target := range byte(3) {
			if w.chance(2) {
				m.targets = append(m.targets, segment.LogID{target + 1})
			}
		}
		stored = append(stored, m)
		batch.Add(&m.Message)
	}
	batch.Source, batch.Sequence, batch.MustFit = 1, (w.lastIndex+1)*SequenceStep, w.chance(10)
	before := w.machine.room()
	repeats := w.drawRepeats(len(stored))
	refusals := w.offerBatch(&batch, repeats, stored)
	if after := w.machine.room(); w.config.refuses(&batch) && w.config.Overflow != DropHead && len(w.clients) == 0 &&
		after.count > before.count && !w.config.DeadLetters && w.config.Exceeded(after.count, after.bytes) {
		w.fail("the limit let in too many")
	}
	if admitted := w.admitted; refusals == 0 && w.chance(5) {
		w.offerBatch(&batch, repeats, stored)
		w.seen["resend"]++
		if w.admitted != admitted {
			w.fail("a resent batch was stored twice")
		}
	}
}

func (w *world) offerBatch(batch *segment.Batch, repeats []int, stored []*tracked) (refusals int) {
	w.step(&Published{batch, repeats})
	for len(w.out.Claims) > 0 {
		w.step(w.answer()...)
	}
	lanes := w.out.Admission.Lanes
	if w.out.Admission.Verdict == Whole {
		lanes = make([]segment.Lane, len(stored))
	}
	var events []Event
	publish := batch.Publish
	for position, lane := range lanes {
		w.checkRepeat(repeats, lanes, position)
		if IsRefusal(lane) {
			refusals++
			w.seen["refusal"]++
		}
		if lane != NoLane && lane != RepeatLane && !w.state.IsResend(publish) {
			events = append(events, w.store(stored[position], lane, publish))
		}
		publish.Sequence++
	}
	w.run(events...)
	return refusals
}

func (w *world) store(m *tracked, lane segment.Lane, publish segment.Publish) *Appended {
	id := w.state.NextID(lane)
	r := publishRecord(id, 1, publish.Source, publish.Sequence)
	r.Payload[16] = byte(len(m.Body))
	if m.HasTTL {
		r.Flags = segment.FlagExpiring
	}
	w.log(r)
	m.index, w.messages[id] = w.lastIndex, m
	w.admitted++
	return &Appended{Run: index.One(id), Bytes: int64(len(m.Body)), Index: w.lastIndex}
}

func (w *world) subscribe() {
	if w.config.Scheduled || len(w.clients) > 3 {
		return
	}
	c := &client{Consumer: Consumer{Priority: w.random.Int64N(2), NoAck: w.chance(5)}}
	w.clients = append(w.clients, c)
	w.run(&Subscribed{&c.Consumer})
	w.run(&Started{&c.Consumer, w.random.IntN(5)})
}

func (w *world) cancel() {
	if len(w.clients) == 0 {
		return
	}
	at := w.random.IntN(len(w.clients))
	c := w.clients[at]
	w.run(&Cancelled{&c.Consumer})
	w.end(c, len(c.held), Requeue)
	if c.claimed != 0 {
		w.fail("a consumer that has gone has %d of its room claimed", c.claimed)
	}
	w.clients = slices.Delete(w.clients, at, at+1)
}

func (w *world) get() {
	if !w.config.Scheduled {
		w.gotten.NoAck = w.chance(5)
		w.run(&Requested{w.gotten.NoAck})
	}
}

func (w *world) settle() {
	c := append(w.clients[:len(w.clients):len(w.clients)], &w.gotten)[w.random.IntN(len(w.clients)+1)]
	w.random.Shuffle(len(c.held), func(i, j int) { c.held[i], c.held[j] = c.held[j], c.held[i] })
	w.end(c, w.random.IntN(len(c.held)+1), []Outcome{Ack, Ack, Requeue, Nack, Reject, Release}[w.random.IntN(6)])
}

func (w *world) end(c *client, count int, outcome Outcome) {
	settled := &Settled{Held: slices.Clone(c.held[:count]), Outcome: outcome}
	if c != &w.gotten {
		settled.Consumer = &c.Consumer
	}
	c.held = c.held[count:]
	for _, h := range settled.Held {
		w.messages[h.ID].held, w.messages[h.ID].acked = false, outcome == Ack
		isSpent := w.config.DefaultLimit && int64(w.state.Returns(h.ID)) >= w.config.DeliveryLimit.Value
		if w.config.Backoff.appliesTo(outcome) && !isSpent {
			w.messages[h.ID].notBefore, w.messages[h.ID].isEarly = w.now+w.config.Backoff.delay(w.state.Returns(h.ID)), false
		}
	}
	if outcome == Ack {
		w.acked += uint64(count)
	}
	if count > 0 {
		w.run(settled)
	}
}

func (w *world) toggleRoom() {
	if len(w.clients) > 0 {
		c := w.clients[w.random.IntN(len(w.clients))]
		c.full = !c.full
		if !c.full {
			w.run(new(Woken))
		}
	}
}

func (w *world) finishWork() {
	if len(w.later) > 0 {
		at := w.random.IntN(len(w.later))
		work := w.later[at]
		w.later = slices.Delete(w.later, at, at+1)
		work()
	}
}

// passTime steps the machine only when it has asked to be.
func (w *world) passTime() {
	w.now += w.random.Int64N(600)
	if w.wakeAt <= w.now {
		w.run()
	}
}

func (w *world) rarely() {
	queued := w.machine.Queued()
	some := queued.Take(0, 3)
	switch w.random.IntN(11) {
	case 10:
		w.hasten(new(new(w.machine.Waiting()).Take(0, 2)))
	case 8:
		w.run(&Shed{Messages: 2})
	case 9:
		w.run(&Erased{new(new(w.state.History(NotKept)).Take(0, 2))})
	case 0:
		w.restart()
	case 1:
		w.drawConfig()
		w.run(&Configured{w.config})
	case 2:
		w.run(new(Purged))
	case 3:
		w.run(new(Pausing))
	case 4:
		w.routesVersion++
		w.run(&RoutesChanged{w.routesVersion})
	case 6:
		jump := w.random.Int64N(20_000) - 10_000
		w.now += jump
		w.clockWentBack = w.clockWentBack || jump < 0
		w.run(&ClockJumped{jump})
	case 5:
		if last, found := some.Last(); found {
			w.messages[last].unreadable = true
		}
	default:
		var held []Held
		for id := range some.IDs() {
			held = append(held, Held{ID: id, Size: len(w.messages[id].Body)})
			w.guessed = w.guessed || id.Lane() == DelayLane
		}
		w.run(&Borrowed{held})
		w.passTime()
		w.run(&Repaid{Held: held, Done: new(some.Take(0, 1)), Exit: stats.Moved, Taken: map[segment.LogID]*index.Set{{9}: &some}})
	}
}

// checkCounts holds every admitted message to one place or one exit.
func (w *world) checkCounts() {
	status := w.machine.Status()
	held := len(w.gotten.held)
	for _, c := range w.clients {
		held += len(c.held) + c.claimed
	}
	gone := w.acked
	for _, count := range w.exits {
		gone += count
	}
	gone -= w.exits[stats.Duplicate]
	live, _ := w.state.Size()
	switch {
	case status.Unacked != held || status.Consumers != len(w.clients):
		w.fail("%+v, but %d are held by %d consumers", status, held, len(w.clients))
	case uint64(status.Total()) != live && w.machine.dispatcher.promises.count() <= int(w.machine.contents.ready.Len()):
		w.fail("%+v, but %d are live", status, live)
	case live+gone != w.admitted && !w.config.Scheduled:
		w.fail("%d were admitted, but %d are live and %d are gone: %v", w.admitted, live, gone, w.exits)
	}
	w.seen["delayed"] += status.Delayed
	if status.Retrying > 0 {
		w.seen["retrying"]++
	}
	if !w.hasEstimates() {
		var want int64
		for id := range w.state.live.IDs() {
			want += int64(len(w.messages[id].Body))
		}
		if _, got := w.state.Size(); got != want {
			w.fail("the live bodies have %d bytes, not %d", want, got)
		}
	}
}

// comeToRest finishes all background work that needs no time to pass.
func (w *world) comeToRest() {
	for rounds := 0; len(w.later) > 0 || w.wakeAt <= w.now; rounds++ {
		if rounds > 10_000 {
			w.fail("it spins")
		}
		w.finishWork()
		if w.wakeAt <= w.now {
			w.run()
		}
	}
}

// checkRest looks for work that the machine has left undone.
func (w *world) checkRest() {
	c := &w.machine.contents
	if w.config.Overflow == DropHead && c.queued() > 0 && w.config.Exceeded(c.queued(), c.queuedBytes()) {
		w.fail("%d messages are over the limit", c.queued())
	}
	w.checkWaits()
	if due := retainsUntil(&w.state, &w.config); w.wakeAt > max(due, w.now+forgetPauseMillis) {
		w.fail("some history is due to go at %d, but it sleeps until %d", due, w.wakeAt)
	}
	for id := range c.ready.IDs() {
		first, _ := c.ready.Seek(id.Lane().Start())
		overdue := w.config.Deadline(&w.messages[id].Message) <= w.now
		if overdue && (id == first.First && !w.config.Scheduled || w.config.Scheduled && w.machine.forwarder.isIdle(w.now)) {
			w.fail("message %s is overdue", id)
		}
	}
	for consumer := range w.machine.Credit() {
		if w.hasDeliverable() && !w.clientOf(consumer).full && !w.config.SingleActiveConsumer {
			w.fail("a consumer has room while %d messages are ready", c.ready.Len())
		}
	}
}

// drain ends all faults and acks all that comes. The queue must then empty.
func (w *world) drain() {
	w.calm = true
	w.routesVersion++
	w.run(&RoutesChanged{w.routesVersion})
	for len(w.clients) > 0 {
		w.cancel()
	}
	w.subscribe()
	for rounds := 0; w.state.live.Len() > 0; rounds++ {
		if rounds > 10_000 {
			w.fail("it does not drain: %+v", w.machine.Status())
		}
		for _, c := range append([]*client{&w.gotten}, w.clients...) {
			w.end(c, len(c.held), Ack)
		}
		w.comeToRest()
		w.passTime()
		w.checkCounts()
	}
	w.follower.lanes, w.state.lanes = nil, nil // A leader skips IDs by itself.
	if !bytes.Equal(w.state.Snapshot(), w.follower.Snapshot()) {
		w.fail("the follower's state differs")
	}
}
