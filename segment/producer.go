package segment

import (
	"math"

	"github.com/warrenmq/warren/internal/field"
)

// Mark is a message's place among those of a named producer. The zero value is before them all.
type Mark struct {
	// ID is the producer's own number for it. Part counts from 1 the messages that share one, but the last has WholeID.
	ID   uint64
	Part uint32
}

// WholeID is the Part of the last message with an ID.
const WholeID = math.MaxUint32

// Before reports whether it comes earlier than another.
func (m Mark) Before(other Mark) bool {
	return m.ID < other.ID || m.ID == other.ID && m.Part < other.Part
}

// Producer says whose messages a batch has, so that a stream can leave out those that it has had. The zero value is nobody.
type Producer struct {
	Name string
	// After is the highest mark that the producer sent before. A stream that lacks it has lost a batch.
	After Mark
	// Marks has one for each message. Copies of the batch share it.
	Marks []Mark
}

// appendTo gives each ID as its difference from the last, and counts parts from WholeID, so that most marks take two bytes.
func (p *Producer) appendTo(dst []byte) []byte {
	if p.Name == "" {
		return dst
	}
	dst = field.AppendNumbers(field.AppendBytes(dst, p.Name), p.After.ID, uint64(p.After.Part), uint64(len(p.Marks)))
	last := p.After.ID
	for _, mark := range p.Marks {
		dst, last = field.AppendNumbers(dst, mark.ID-last, uint64(mark.Part+1)), mark.ID
	}
	return dst
}

func readProducer(r *field.Reader) Producer {
	p := Producer{Name: r.Text(), After: Mark{r.Number(), uint32(r.Number())}}
	p.Marks = make([]Mark, min(r.Number(), uint64(len(r.Rest))))
	last := p.After.ID
	for i := range p.Marks {
		last += r.Number()
		p.Marks[i] = Mark{last, uint32(r.Number()) - 1}
	}
	return p
}
