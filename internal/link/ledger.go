package link

import "slices"

// ledger has the parcels that a source has delivered, and acks them with as few frames as it can.
type ledger struct {
	source source
	// place is nil unless the source is a stream.
	place *Place
	// parcels is in order of arrival, and may have acked ones behind its first.
	parcels []*parcel
	unacked int
}

func (l *ledger) add(delivered []*parcel) {
	l.parcels = append(l.parcels, delivered...)
	l.unacked += len(delivered)
	if l.place != nil {
		l.place.noteDelivered(delivered)
	}
}

// ack takes the parcels that no unsettled one is ahead of together, and the others one by one.
func (l *ledger) ack(parcels []*parcel) {
	for _, p := range parcels {
		p.settled = true
	}
	count := 0
	for count < len(l.parcels) && l.parcels[count].settled {
		count++
	}
	if l.place != nil && count > 0 {
		l.place.noteSettled(l.parcels[count-1])
	}
	l.ackOnce(l.parcels[:count], true)
	l.ackOnce(parcels, false)
	clear(l.parcels[:count])
	l.parcels = l.parcels[count:]
	if len(l.parcels) > 2*l.unacked {
		l.parcels = slices.DeleteFunc(l.parcels, func(p *parcel) bool { return p.acked })
	}
}

func (l *ledger) ackOnce(parcels []*parcel, inOrder bool) {
	var due []*parcel
	for _, p := range parcels {
		if !p.acked {
			p.acked = true
			due = append(due, p)
		}
	}
	if len(due) > 0 {
		l.unacked -= len(due)
		l.source.ack(due, inOrder)
	}
}
