package broker

import (
	"sync"

	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/segment"
)

// ReplyQueue is the pseudo-queue of direct reply-to.
const ReplyQueue = "amq.rabbitmq.reply-to"

// ReplySink takes a reply, and keeps none of its bytes. It returns false if it
// had to drop it. It must not block.
type ReplySink func(*segment.Message) bool

type replyAddress struct {
	vhost *vhost
	name  string
}

// replies has the channels that consume from ReplyQueue.
type replies struct {
	mu    sync.RWMutex
	sinks map[replyAddress]ReplySink
}

// ListenForReplies returns the address at which a sink now gets replies.
func (s *Session) ListenForReplies(sink ReplySink) string {
	r, name := &s.broker.replies, GenerateName(ReplyQueue+".")
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.sinks == nil {
		r.sinks = map[replyAddress]ReplySink{}
	}
	r.sinks[replyAddress{s.vhost, name}] = sink
	return name
}

// StopReplies ends ListenForReplies. The sink is not called after it.
func (s *Session) StopReplies(name string) {
	r := &s.broker.replies
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.sinks, replyAddress{s.vhost, name})
}

func (r *replies) deliver(v *vhost, name string, m *segment.Message) bool {
	r.mu.RLock()
	defer r.mu.RUnlock()
	sink := r.sinks[replyAddress{v, name}]
	return sink != nil && sink(m)
}

// declareReplyQueue is how a server asks whether its client is still there.
func (s *Session) declareReplyQueue(name string) (*wire.QueueDeclareOk, error) {
	r := &s.broker.replies
	r.mu.RLock()
	defer r.mu.RUnlock()
	if name != ReplyQueue && r.sinks[replyAddress{s.vhost, name}] == nil {
		return nil, queueNamed(s.vhost.name, name).notFound()
	}
	return &wire.QueueDeclareOk{Queue: name, ConsumerCount: 1}, nil
}
