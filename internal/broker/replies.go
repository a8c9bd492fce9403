package broker

import (
	"cmp"
	"strings"
	"sync"

	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/routing"
)

// ReplySink takes a direct reply, and keeps none of its bytes. It returns false
// if it had to drop it. It must not block.
type ReplySink func(*message.Message) bool

// replyTable delivers direct replies, which go straight to a consumer and through no
// queue. An address is routing.ReplyQueue, its node and a random name, joined by dots.
type replyTable struct {
	cluster Cluster

	mu    sync.RWMutex
	sinks map[replyKey]ReplySink
}

type replyKey struct{ vhost, address string }

func newReplyTable(cluster Cluster) *replyTable {
	return &replyTable{cluster: cluster, sinks: map[replyKey]ReplySink{}}
}

// ownNode is this node's part of an address.
func (t *replyTable) ownNode() string { return cmp.Or(t.cluster.Self().Node, "local") }

// otherNode returns an address's node, unless that is this one.
func (t *replyTable) otherNode(address string) (node string, elsewhere bool) {
	node, _, found := strings.Cut(strings.TrimPrefix(address, routing.ReplyQueue+"."), ".")
	return node, found && node != t.ownNode()
}

// add returns a new address for a sink.
func (t *replyTable) add(vhost string, sink ReplySink) string {
	address := GenerateName(routing.ReplyQueue + "." + t.ownNode() + ".")
	t.mu.Lock()
	defer t.mu.Unlock()
	t.sinks[replyKey{vhost, address}] = sink
	return address
}

func (t *replyTable) remove(vhost, address string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.sinks, replyKey{vhost, address})
}

// send delivers a reply, on whichever node its address is, and reports whether it may have a taker.
func (t *replyTable) send(vhost, address string, m *message.Message) bool {
	if node, elsewhere := t.otherNode(address); elsewhere {
		return t.cluster.Reply(node, vhost, address, m)
	}
	t.mu.RLock()
	defer t.mu.RUnlock()
	sink := t.sinks[replyKey{vhost, address}]
	return sink != nil && sink(m)
}

func (t *replyTable) hasConsumer(vhost, address string) bool {
	if node, elsewhere := t.otherNode(address); elsewhere {
		return t.cluster.Listening(node, vhost, address)
	}
	t.mu.RLock()
	defer t.mu.RUnlock()
	return t.sinks[replyKey{vhost, address}] != nil
}
