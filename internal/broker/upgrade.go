package broker

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/meta"
	"github.com/warrenmq/warren/internal/queue/fsm"
)

// This file brings the metadata of format 1 up to date, in one command. Until that
// is applied, which in a cluster takes a majority, policies are chosen as format 1 did.

const featureLevel = 2

var (
	// protectiveKeys keep messages from being lost, and droppingKeys destroy some.
	protectiveKeys = []string{
		"ha-mode", "target-group-size", "dead-letter-exchange", "dead-letter-routing-key", "dead-letter-strategy", "overflow",
		"federation-upstream", "federation-upstream-set", "federation-upstream-pattern",
	}
	droppingKeys = []string{"message-ttl", "expires", "max-length", "max-length-bytes", "delivery-limit"}
)

func levelChange() meta.Change {
	return meta.Change{Op: meta.Declare, Entity: &meta.FeatureLevel{Level: featureLevel}}
}

// upgrade does nothing once it has been done. The caller holds the metadata lock.
func (b *Broker) upgrade() error {
	if b.meta.FeatureLevel() >= featureLevel {
		// A later level changes nothing that is stored, and only allows more.
		if raise, due := b.meta.NextFeatureLevel(); due {
			return b.propose(func() {}, []meta.Change{raise})
		}
		return nil
	}
	if b.cluster != nil {
		// This node may be behind, and another may have done it already.
		if err := b.commit(); err != nil || b.meta.FeatureLevel() >= featureLevel {
			return err
		}
	}
	changes := upgradeChanges(&b.meta.State)
	if err := b.propose(func() {}, changes); err != nil {
		return err
	}
	for _, change := range changes {
		if p, copied := change.Entity.(*meta.Parameter); copied {
			b.logger.Warn("copied a policy, so that queues keep what it gave them although it has a key of the other queue type",
				"vhost", p.VHost, "kind", p.Component, "copy", p.Name, "value", p.JSON)
		}
	}
	return nil
}

func upgradeChanges(state *meta.State) (changes []meta.Change) {
	sets, copied := policySets(state), map[meta.Key]bool{}
	for _, entity := range state.List(meta.KindQueue) {
		q := entity.(*meta.Queue)
		set := sets[q.VHost]
		ttl := terms{q.Arguments, set.policiesOf(q, false).merged}.limit("message-ttl")
		if q.Survives() && ttl != integer(q.Arguments, "x-message-ttl") {
			inherited := &meta.InheritedTTL{VHost: q.VHost, Queue: q.Name, Milliseconds: uint64(ttl.Value)}
			changes = append(changes, meta.Change{Op: meta.Declare, Entity: inherited})
		}
		for _, policies := range [][]*policy{set.policies, set.operatorPolicies} {
			if p := copyToKeep(policies, q); p != nil && !copied[p.Key()] {
				copied[p.Key()] = true
				changes = append(changes, meta.Change{Op: meta.Declare, Entity: p})
			}
		}
	}
	return append(changes, levelChange())
}

// copyToKeep returns a copy of a queue's policy that names its type, if passing
// that policy over would take a safeguard away or let the next one drop messages.
func copyToKeep(policies []*policy, q *meta.Queue) *meta.Parameter {
	target := q.Type + "_queues"
	before, after := chooseAny(policies, target, q.Name), choose(policies, target, q.Name)
	if before.name == after.name || !hasAny(before.definition, protectiveKeys) && !hasAny(after.definition, droppingKeys) {
		return nil
	}
	var value policyValue
	_ = json.Unmarshal([]byte(before.source.JSON), &value) // It has been parsed before.
	value.ApplyTo = target
	_, limited := value.Definition["delivery-limit"]
	if _, deadLetters := value.Definition["dead-letter-exchange"]; q.Type == classic && limited && !deadLetters {
		value.Definition["delivery-limit"] = json.RawMessage("-1") // It was meant for quorum queues, and would destroy.
	}
	encoded, _ := json.Marshal(value) // Its parts came from JSON.
	// Equal priorities go by name, and with a space this one sorts next to its original.
	suffix := fmt.Sprintf(" (%s queues)", q.Type)
	copied := *before.source
	copied.Name = before.name[:min(len(before.name), maxNameBytes-len(suffix))] + suffix
	copied.JSON = string(encoded)
	return &copied
}

func hasAny(definition message.Table, keys []string) bool {
	return slices.ContainsFunc(definition, func(f message.Field) bool { return slices.Contains(keys, f.Name) })
}

// policySets returns each virtual host's policies.
func policySets(state *meta.State) map[string]policySet {
	sets := map[string]policySet{}
	for _, entity := range state.List(meta.KindParameter) {
		p := entity.(*meta.Parameter)
		set := sets[p.VHost]
		set.change(p, true)
		sets[p.VHost] = set
	}
	return sets
}

// inheritedTTL is the time to live of a queue's messages of format 1, given the one that is in force now.
func inheritedTTL(state *meta.State, q *meta.Queue, inForce fsm.Limit) fsm.Limit {
	if state.FeatureLevel() < featureLevel {
		return inForce
	}
	key := (&meta.InheritedTTL{VHost: q.VHost, Queue: q.Name}).Key()
	if inherited, found := state.Get(key).(*meta.InheritedTTL); found {
		return fsm.Limit{Value: int64(inherited.Milliseconds), Set: true}
	}
	return integer(q.Arguments, "x-message-ttl")
}
