package broker

import (
	"cmp"
	"sync"

	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/internal/message"
)

// ReplyQueue is the pseudo-queue of direct reply-to.
const ReplyQueue = "amq.rabbitmq.reply-to"

// ReplySink takes a reply, and keeps none of its bytes. It returns false if it
// had to drop it. It must not block.
type ReplySink func(*message.Message) bool

type replyAddress struct {
	vhost, name string
}

// replies has the channels that consume from ReplyQueue.
type replies struct {
	mu    sync.RWMutex
	sinks map[replyAddress]ReplySink
}

// ListenForReplies returns the address at which a sink now gets replies.
func (s *Session) ListenForReplies(sink ReplySink) string {
	r, name := &s.broker.replies, GenerateName(ReplyQueue+"."+cmp.Or(s.broker.self.Node, "local")+".")
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.sinks == nil {
		r.sinks = map[replyAddress]ReplySink{}
	}
	r.sinks[replyAddress{s.vhost.name, name}] = sink
	return name
}

// StopReplies ends ListenForReplies. The sink is not called after it.
func (s *Session) StopReplies(name string) {
	r := &s.broker.replies
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.sinks, replyAddress{s.vhost.name, name})
}

// Reply delivers a direct reply, on whichever node its address is, and reports whether it may have a taker.
func (b *Broker) Reply(vhost, name string, m *message.Message) bool {
	if node, elsewhere := b.replyNode(name); elsewhere {
		return b.cluster.Reply(node, vhost, name, m)
	}
	b.replies.mu.RLock()
	defer b.replies.mu.RUnlock()
	sink := b.replies.sinks[replyAddress{vhost, name}]
	return sink != nil && sink(m)
}

// Listening reports whether a direct reply-to address has its consumer.
func (b *Broker) Listening(vhost, name string) bool {
	if node, elsewhere := b.replyNode(name); elsewhere {
		return b.cluster.Listening(node, vhost, name)
	}
	b.replies.mu.RLock()
	defer b.replies.mu.RUnlock()
	return b.replies.sinks[replyAddress{vhost, name}] != nil
}

// declareReplyQueue is how a server asks whether its client is still there.
func (s *Session) declareReplyQueue(name string) (*wire.QueueDeclareOk, error) {
	if name != ReplyQueue && !s.broker.Listening(s.vhost.name, name) {
		return nil, queueNamed(s.vhost.name, name).notFound()
	}
	return &wire.QueueDeclareOk{Queue: name, ConsumerCount: 1}, nil
}
