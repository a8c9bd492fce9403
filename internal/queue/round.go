package queue

import (
	"errors"
	"sync"

	"github.com/warrenmq/warren/index"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/msglog"
	"github.com/warrenmq/warren/internal/queue/fsm"
	"github.com/warrenmq/warren/pager"
	"github.com/warrenmq/warren/segment"
)

// roundBytes bounds what a round reads before it hands its deliveries over.
const roundBytes = 256 << 10

var deliveryLists = sync.Pool{New: func() any { return new([]Delivery) }}

// round answers the machine's questions about messages, within a budget, and gathers deliveries for their sinks.
type round struct {
	driver                  *driver
	reader                  *msglog.Reader
	messagesLeft, bytesLeft int
	// isFull says that this round has used its budget, and wasFull that some round of the turn did.
	isFull, wasFull bool
	// halt and lost are why the last read failed, and failure the turn's last error from the disk.
	halt    fsm.Halt
	lost    *fsm.Lost
	failure error

	// recipients are the consumers with gathered deliveries.
	recipients []*Consumer
	// getter takes gotten, the message for a Get, if got is set.
	getter func(d *Delivery, left int)
	gotten Delivery
	got    bool

	// The answers are kept here, to save allocating them.
	answers   [2]fsm.Event
	offered   fsm.Offered
	inspected fsm.Inspected
	surveyed  fsm.Surveyed
}

func (r *round) begin(d *driver) {
	r.driver, r.reader, r.isFull = d, d.log.Reader(), false
	r.messagesLeft, r.bytesLeft = fsm.RoundMessages, roundBytes
}

func (r *round) reset() {
	*r = round{recipients: r.recipients, inspected: fsm.Inspected{Heads: r.inspected.Heads}, surveyed: fsm.Surveyed{Runs: r.surveyed.Runs}}
}

// answer returns the events that answer a step's Offers, its Survey or its Inspection.
func (r *round) answer(e *fsm.Effects) []fsm.Event {
	r.halt, r.lost = fsm.HaltNone, nil
	switch {
	case len(e.Offers) > 0:
		r.offer(e.Offers, e.Cutoff)
		r.answers[0] = &r.offered
	case e.Survey.IDs != nil:
		r.surveyed.Runs = r.surveyed.Runs[:0]
		r.surveyed.Next = r.survey(e.Survey)
		r.surveyed.Halt = r.halt
		r.answers[0] = &r.surveyed
	default:
		r.inspect(e.Inspection)
		r.answers[0] = &r.inspected
	}
	if r.lost == nil {
		return r.answers[:1]
	}
	r.answers[1] = r.lost
	return r.answers[:2]
}

// read returns a message that lasts until the next read, and whose bytes last until finish. Otherwise it notes why not.
func (r *round) read(id segment.MessageID, withBody bool) *message.Message {
	if r.messagesLeft <= 0 || r.bytesLeft <= 0 || r.reader.Laden() {
		r.halt, r.isFull, r.wasFull = fsm.HaltRoundFull, true, true
		return nil
	}
	r.messagesLeft--
	var m *message.Message
	var err error
	if withBody {
		m, err = r.reader.Read(id)
	} else {
		m, err = r.reader.ReadEnvelope(id)
	}
	if err != nil {
		r.noteFailure(err)
		return nil
	}
	r.bytesLeft -= m.BodySize() + len(m.Properties)
	r.driver.failing = false
	return m
}

func (r *round) noteFailure(err error) {
	unreadable, err := msglog.AsLost(err)
	switch {
	case errors.Is(err, pager.ErrPending):
		r.halt = fsm.HaltPending
	case err != nil:
		r.halt, r.failure = fsm.HaltFailed, err
		r.driver.noteRead("reading a queue", err)
	default:
		r.lost = r.driver.giveUp(unreadable)
		if r.lost == nil {
			r.halt = fsm.HaltPending
		}
	}
}

// giveUp returns the event that settles unreadable messages, or nil if the log is getting them from a peer.
func (d *driver) giveUp(unreadable index.Run) *fsm.Lost {
	var ids index.Set
	ids.Add(unreadable)
	unheld := d.machine.Unheld(&ids)
	if !d.log.ReportUnreadable(&unheld) {
		return nil
	}
	return &fsm.Lost{IDs: &unheld}
}

func (r *round) inspect(wanted fsm.Inspection) {
	heads := r.inspected.Heads[:0]
	for id := wanted.Run.First; id < wanted.Run.Next; id++ {
		m := r.read(id, false)
		if m == nil {
			break
		}
		heads = append(heads, r.driver.config.HeadOf(id, m))
		if heads[len(heads)-1].Deadline > wanted.Until {
			break
		}
	}
	r.inspected = fsm.Inspected{Heads: heads, Halt: r.halt}
}

// survey returns where it stopped. It does not read the messages of a span that the index knows to have one group.
func (r *round) survey(wanted fsm.Survey) segment.MessageID {
	var span index.Span
	for run := range wanted.IDs.Within(wanted.Within) {
		for id := run.First; id < run.Next; {
			if id >= span.Next {
				span = r.reader.SpanOf(id)
			}
			found := fsm.GroupRun{Run: index.Run{First: id, Next: min(span.Next, run.Next)}, Group: span.Digest.Group}
			if found.Group != 0 && r.messagesLeft > 0 {
				r.messagesLeft--
			} else if m := r.read(id, false); m != nil {
				found = fsm.GroupRun{Run: index.One(id), Group: m.Group}
			} else {
				return id
			}
			r.noteGroup(found)
			id = found.Next
		}
	}
	return wanted.Within.Next
}

func (r *round) noteGroup(found fsm.GroupRun) {
	runs := r.surveyed.Runs
	if last := len(runs) - 1; last >= 0 && runs[last].Group == found.Group {
		runs[last].Next = found.Next
	} else {
		r.surveyed.Runs = append(runs, found)
	}
}

func (r *round) offer(offers []fsm.Offer, cutoff fsm.Time) {
	r.offered = fsm.Offered{Offers: offers}
	for i := range offers {
		if !r.deliver(&offers[i], cutoff) {
			break
		}
	}
	r.offered.Halt = r.halt
}

// deliver gathers an offer's messages for its consumer, and reports whether it got through them all.
func (r *round) deliver(offer *fsm.Offer, cutoff fsm.Time) bool {
	d := r.driver
	c := d.consumers[offer.Consumer]
	needsRoom := c != nil && !offer.Claimed
	if needsRoom && !c.sink.Ready() {
		r.halt = fsm.HaltNoRoom
		return false
	}
	for id := offer.Run.First; id < offer.Run.Next; id++ {
		m := r.read(id, true)
		switch {
		case m == nil:
			return false
		case (m.HasTTL || m.InheritsTTL) && d.config.Deadline(m) < cutoff:
			r.halt, r.offered.Stale = fsm.HaltStale, Held{ID: id, Size: m.BodySize()}
			return false
		case needsRoom && !takeRoom(c.sink):
			r.halt = fsm.HaltNoRoom
			return false
		}
		delivery := r.nextDelivery(c)
		delivery.Message, delivery.ID, delivery.Redelivered = *m, id, offer.Redelivered || m.Rejoined || m.Replayed
		if offer.Redelivered {
			delivery.Returns = d.state.Returns(id)
			applyAnnotations(d.state, id, &delivery.Message)
		}
		offer.Taken++
		offer.Bytes += int64(m.BodySize())
	}
	return true
}

// takeRoom asks Ready before it gives up, as only that has the sink wake the queue later.
func takeRoom(sink Sink) bool {
	for !sink.Take() {
		if !sink.Ready() {
			return false
		}
	}
	return true
}

// nextDelivery returns an empty one, for a consumer or else for the getter.
func (r *round) nextDelivery(c *Consumer) *Delivery {
	if c == nil {
		r.got = true
		return &r.gotten
	}
	if c.gathered == nil {
		c.gathered = deliveryLists.Get().(*[]Delivery)
		r.recipients = append(r.recipients, c)
	}
	*c.gathered = append(*c.gathered, Delivery{})
	return &(*c.gathered)[len(*c.gathered)-1]
}

// handOver gives each sink what has been gathered for it.
func (r *round) handOver() {
	if r.got && r.getter != nil {
		r.getter(&r.gotten, r.driver.machine.Status().Queued())
		r.getter = nil
	}
	for i, c := range r.recipients {
		c.sink.Deliver(*c.gathered)
		clear(*c.gathered)
		*c.gathered = (*c.gathered)[:0]
		deliveryLists.Put(c.gathered)
		c.gathered, r.recipients[i] = nil, nil
	}
	r.recipients = r.recipients[:0]
}

// finish hands the deliveries over, and lets go of the bytes that the round has read.
func (r *round) finish() {
	r.handOver()
	if r.messagesLeft < fsm.RoundMessages {
		r.reader.Release()
		r.driver.log.Touch()
	}
}
