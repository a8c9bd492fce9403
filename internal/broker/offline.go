package broker

import (
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/meta"
	"github.com/warrenmq/warren/internal/queue/fsm"
	"github.com/warrenmq/warren/segment"
)

// These let a tool write to a stopped node's store by the broker's own rules.

// CompleteStored checks a queue's or an exchange's declaration from another store, and gives it a new log.
func CompleteStored(entity meta.Entity) error {
	q, isQueue := entity.(*meta.Queue)
	if !isQueue {
		return completeExchange(entity.(*meta.Exchange))
	} else if q.Type == quorum {
		return completeQueue(q, quorum)
	}
	return completeQueue(q, classic)
}

// ReadProperties checks a message's properties, and sets its priority and time to live from them.
func ReadProperties(m *message.Message) error {
	_, err := new(route).read(m)
	return err
}

// LaneOf is where a queue keeps the messages of a priority.
func LaneOf(q *meta.Queue, priority uint8) segment.Lane {
	config := fsm.Config{MaxPriority: maxPriority(q), FavoursUrgent: favoursUrgent(q)}
	return config.Lane(priority)
}

// TimesToLive returns a queue's time to live for new messages, and the one that its messages of format 1 have.
func TimesToLive(state *meta.State, q *meta.Queue) (inForce, inherited fsm.Limit) {
	set := policySets(state)[q.VHost]
	policies := set.policiesOf(q, state.FeatureLevel() >= featureLevel)
	inForce = terms{q.Arguments, policies.merged}.limit("message-ttl")
	return inForce, inheritedTTL(state, q, inForce)
}
