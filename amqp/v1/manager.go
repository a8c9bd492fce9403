package v1

import (
	"github.com/warrenmq/warren/amqp/v1/frame"
	"github.com/warrenmq/warren/amqp/v1/management"
	"github.com/warrenmq/warren/internal/body"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/queue"
)

// manager takes the requests on a link to /management, and answers on the link of the same name from there. It implements taker.
type manager struct {
	receiver *receiver
	api      management.API
}

func newManager(r *receiver) *manager {
	return &manager{r, management.For(r.session.conn.client.Session)}
}

func (m *manager) take(request *message.Message, id uint32, settled bool) error {
	s, name := m.receiver.session, m.receiver.link.name
	var pair *sender
	for _, l := range s.links {
		if l.name == name && l.address == managementAddress && l.sender != nil {
			pair = l.sender
		}
	}
	if pair == nil {
		return frame.Errorf(frame.PreconditionFailed, "no link named %.100q is attached to receive the response", name)
	}
	if request.BodySize() > body.PieceBytes {
		return frame.Errorf(frame.MessageSizeExceeded, "a request has at most %d bytes", body.PieceBytes)
	}
	s.conn.flush() // The request sees the effects of all that came before it.
	response := m.api.Answer(request)
	m.receiver.answer(id, settled, accepted)

	frames := s.out().Begin()
	defer s.out().EndReply(frames.Size())
	if pair.hasTooManyReplies() {
		return frame.Errorf(frame.ResourceLimitExceeded, "%d responses wait for the link's credit, and %d bytes on the connection", len(pair.waiting), s.conn.waitingReplyBytes)
	}
	pair.room.Add(-1)
	pair.send(frames, message.Encoded{}, &message.Message{Body: response}, queue.Held{})
	return nil
}

func (*manager) flush() {}
func (*manager) await() {}
