package queue

import (
	"errors"
	"time"

	"github.com/warrenmq/warren/internal/amqptype"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/queue/fsm"
	"github.com/warrenmq/warren/segment"
)

// MaxAnnotationBytes bounds what consumers add to one message.
const MaxAnnotationBytes = fsm.MaxAnnotationBytes

var errNoRoomForAnnotations = errors.New("the message or the queue has as many as it may, so it goes on without them")

// Annotate adds an AMQP 1.0 map to a held message's annotations, for its later deliveries and its dead letter.
func (q *Queue) Annotate(held Held, annotations []byte) {
	q.log.Lock()
	defer q.log.Unlock()
	if !q.isServing() {
		return
	}
	state := q.driver.state
	merged := message.MergeAnnotations(amqptype.Value(state.Annotations(held.ID)), annotations, nil)
	if command := fsm.AnnotateCommand(state, held.ID, merged); command != nil {
		q.driver.writer.AppendCommand(command)
	} else if time.Since(q.warnedAt) > time.Minute {
		q.warnedAt = time.Now()
		q.log.Warn("adding a consumer's annotations", errNoRoomForAnnotations)
	}
}

// applyAnnotations gives a message that has been read those that consumers have added.
func applyAnnotations(state *fsm.State, id segment.MessageID, m *message.Message) {
	if annotations := state.Annotations(id); annotations != "" {
		m.Annotate(amqptype.Value(annotations))
	}
}
