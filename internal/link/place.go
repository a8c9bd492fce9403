package link

import (
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/policy"
)

// Place is how far a pump has got in a stream, which remembers no acks. It lasts from one flow to the next.
type Place struct {
	// Name, unless empty, has a Warren source store the position, so that it outlasts this process.
	Name string
	// next is the first offset that the destination lacks, if known is set.
	next  int64
	known bool
}

// arguments has a consumer go on from the place.
func (p *Place) arguments(given message.Table) message.Table {
	if p.known {
		given = given.With(message.OffsetHeader, message.Int64(p.next))
	}
	if p.Name != "" {
		given = given.With(policy.TrackingArgument, message.Bool(true)).With(policy.ReaderArgument, message.String(p.Name))
	}
	return given
}

// noteDelivered reads the offsets of new parcels, before they are rewritten.
func (p *Place) noteDelivered(parcels []*parcel) {
	for _, one := range parcels {
		one.offset, one.hasOffset = one.Offset()
		if one.hasOffset && !p.known {
			p.next, p.known = one.offset, true
		}
	}
}

// noteSettled takes a parcel that no unsettled one is ahead of.
func (p *Place) noteSettled(one *parcel) {
	if one.hasOffset {
		p.next = max(p.next, one.offset+1)
	}
}
