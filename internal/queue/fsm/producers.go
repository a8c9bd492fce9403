package fsm

import (
	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/segment"
)

// MaxProducers bounds the named producers that a stream remembers. It forgets the one that has been quiet for longest.
const MaxProducers = 4096

// producer is a named producer's last message: its mark, and the index of its record.
type producer struct {
	mark  segment.Mark
	index uint64
}

type producers map[string]producer

func (ps producers) put(name string, last producer) {
	ps[name] = last
	if len(ps) <= MaxProducers {
		return
	}
	oldest := name
	for other, p := range ps {
		if p.index < ps[oldest].index || p.index == ps[oldest].index && other < oldest {
			oldest = other
		}
	}
	delete(ps, oldest)
}

// LastMark returns that of a named producer's last message, which is zero if the stream knows of none.
func (s *State) LastMark(name string) segment.Mark {
	if s.stream == nil {
		return segment.Mark{}
	}
	return s.stream.producers[name].mark
}

// ProduceCommand has the next record of messages bring a named producer to a mark.
func ProduceCommand(name string, mark segment.Mark) []byte {
	return append(command{opProduce, mark.ID, uint64(mark.Part)}.appendTo(nil), name...)
}

func appendProducer(raw []byte, tag uint64, name string, p producer) []byte {
	return field.AppendSection(raw, tag, append(field.AppendNumbers(nil, p.mark.ID, uint64(p.mark.Part), p.index), name...))
}

func readProducer(d *field.Reader) (name string, p producer) {
	p = producer{segment.Mark{ID: d.Number(), Part: uint32(d.Number())}, d.Number()}
	return string(d.Rest), p
}
