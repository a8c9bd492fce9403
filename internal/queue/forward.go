package queue

import (
	"errors"
	"sort"

	"github.com/warrenmq/warren/index"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/queue/fsm"
	"github.com/warrenmq/warren/segment"
)

// parcel is doomed messages that have been read, and are on their way out.
type parcel struct {
	letters []Letter
	// heads describes each letter as it is stored.
	heads   []fsm.Head
	targets map[segment.LogID]Target
}

// A scheduled queue's parcel is read in order of ID, and sorted by due time.
func (p *parcel) Len() int { return len(p.letters) }

func (p *parcel) Less(i, j int) bool {
	return fsm.DueBefore(p.heads[i].Deadline, p.heads[i].ID, p.heads[j].Deadline, p.heads[j].ID)
}

func (p *parcel) Swap(i, j int) {
	p.letters[i], p.letters[j] = p.letters[j], p.letters[i]
	p.heads[i], p.heads[j] = p.heads[j], p.heads[i]
}

// release ends its holds on large bodies.
func (p *parcel) release() {
	for i := range p.letters {
		p.letters[i].Large.Release()
	}
}

// startRouting reads and routes doomed messages in the background.
func (d *driver) startRouting(ids index.Set) {
	config := *d.config
	d.log.Go(func() {
		p, unreadable, err := d.readParcel(&ids, &config)
		defer p.release()
		if config.Scheduled {
			sort.Sort(p)
		}
		d.log.Lock()
		defer d.log.Unlock()
		if d.log.Stopped() == nil {
			d.route(p, unreadable, err)
		}
	})
}

// readParcel stops at the first message that it cannot read. The caller does not hold the lock.
func (d *driver) readParcel(ids *index.Set, config *fsm.Config) (p *parcel, unreadable index.Run, err error) {
	scanner := d.log.NewScanner(true)
	defer scanner.Close()
	p = new(parcel)
	weight := 0
	for id := range ids.IDs() {
		var m *message.Message
		m, unreadable, err = scanner.Read(id)
		if m == nil {
			break
		}
		// A target may keep it for longer than a scanner can.
		p.letters = append(p.letters, Letter{Message: m.Clone()})
		p.heads = append(p.heads, config.HeadOf(id, m))
		weight += p.heads[len(p.heads)-1].Weight
		if weight > fsm.ParcelBytes {
			break
		}
	}
	return p, unreadable, err
}

// route has the outlet route a parcel, and tells the machine. It releases the lock meanwhile.
func (d *driver) route(p *parcel, unreadable index.Run, readErr error) {
	d.noteRead("forwarding messages", readErr)
	routed := &fsm.Routed{Failed: readErr != nil}
	if unreadable.Len() > 0 {
		if lost := d.giveUp(unreadable); lost != nil {
			d.run(lost)
		} else {
			routed.Failed = true
		}
	}
	for i := range p.letters {
		p.letters[i].Reason = d.state.Fate(p.heads[i].ID).Reason
		applyAnnotations(d.state, p.heads[i].ID, &p.letters[i].Message)
	}
	// Another leader would not know of a death that is not committed.
	if d.writer.AwaitVisible() == nil {
		d.log.Unlocked(func() {
			d.outlet.Route(p.letters)
			routed.Letters = p.describe()
		})
	} else {
		routed.Failed = true
	}
	if d.log.Stopped() != nil {
		return
	}
	t := d.beginTurn()
	defer t.end()
	t.parcel = p
	t.run(routed)
}

// describe returns what the machine needs to know of the routed letters, and notes their targets.
func (p *parcel) describe() []fsm.RoutedLetter {
	p.targets = map[segment.LogID]Target{}
	described := make([]fsm.RoutedLetter, len(p.letters))
	var ids []segment.LogID
	for i := range p.letters {
		letter, first := &p.letters[i], len(ids)
		for _, target := range letter.Targets {
			ids = append(ids, target.ID())
			p.targets[target.ID()] = target
		}
		described[i] = fsm.RoutedLetter{
			Held: Held{ID: p.heads[i].ID, Size: p.heads[i].Size}, Reason: letter.Reason, Targets: ids[first:],
			MustArrive: letter.MustArrive, Verdict: letter.Verdict, Exit: letter.Exit,
		}
	}
	return described
}

// startSend hands a target its letters in the background, so that a slow one holds up no other.
func (d *driver) startSend(p *parcel, send fsm.Send) {
	letters := make([]*Letter, len(send.Positions))
	for i, position := range send.Positions {
		letters[i] = &p.letters[position]
		letters[i].Large.Hold()
	}
	target, answer := p.targets[send.Target], make(chan []error, 1)
	d.unanswered++
	go func() {
		answer <- target.Accept(letters)
		for _, letter := range letters {
			letter.Large.Release()
		}
	}()
	d.log.Go(func() {
		select {
		case failures := <-answer:
			d.reportAnswer(&fsm.Answered{Target: send.Target, Results: resultsOf(failures)})
		case <-d.gaveUp:
		}
	})
}

// reportAnswer also logs one that comes just after the queue has stopped. The caller does not hold the lock.
func (d *driver) reportAnswer(answered *fsm.Answered) {
	d.log.Lock()
	defer d.log.Unlock()
	d.unanswered--
	if !errors.Is(d.log.Stopped(), ErrDeleted) {
		d.run(answered)
	}
}

func resultsOf(failures []error) []fsm.Result {
	results := make([]fsm.Result, len(failures))
	for i, err := range failures {
		switch {
		case errors.Is(err, ErrRefused):
			results[i] = fsm.Refused
		case err != nil:
			results[i] = fsm.Failed
		}
	}
	return results
}
