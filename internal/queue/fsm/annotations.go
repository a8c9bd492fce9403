package fsm

import (
	"github.com/warrenmq/warren/index"
	"github.com/warrenmq/warren/segment"
)

const (
	// MaxAnnotationBytes bounds what consumers add to one message, and maxAnnotatedBytes what they add to all of a queue's.
	MaxAnnotationBytes = 8 << 10
	maxAnnotatedBytes  = 4 << 20
	// annotatedOverheadBytes is about what an entry takes beside its text.
	annotatedOverheadBytes = 48
)

// sparse is what only a few live messages have.
type sparse struct {
	copied copies
	// annotations are what consumers have added as they gave a message back. Here they are only bytes.
	annotations    map[segment.MessageID]string
	annotatedBytes int
}

func (s *sparse) annotate(id segment.MessageID, annotations string) {
	s.dropAnnotations(id)
	if s.annotations == nil {
		s.annotations = map[segment.MessageID]string{}
	}
	s.annotations[id] = annotations
	s.annotatedBytes += len(annotations) + annotatedOverheadBytes
}

func (s *sparse) dropAnnotations(id segment.MessageID) {
	if old, has := s.annotations[id]; has {
		s.annotatedBytes -= len(old) + annotatedOverheadBytes
		delete(s.annotations, id)
	}
}

// forget goes through whichever is the shorter: the messages, or those that have annotations.
func (s *sparse) forget(ids *index.Set) {
	s.copied.forget(ids)
	if ids.Len() < uint64(len(s.annotations)) {
		for id := range ids.IDs() {
			s.dropAnnotations(id)
		}
		return
	}
	for id := range s.annotations {
		if ids.Contains(id) {
			s.dropAnnotations(id)
		}
	}
}

// Annotations returns what consumers have added to a message.
func (s *State) Annotations(id segment.MessageID) string { return s.sparse.annotations[id] }

// AnnotateCommand returns the command that replaces a message's annotations, or nil if there is no room for them.
func AnnotateCommand(s *State, id segment.MessageID, annotations []byte) []byte {
	growth := len(annotations) - len(s.Annotations(id))
	if len(annotations) > MaxAnnotationBytes || growth > 0 && s.sparse.annotatedBytes+growth > maxAnnotatedBytes {
		return nil
	}
	return append(command{op: opAnnotate, first: uint64(id)}.appendTo(nil), annotations...)
}
