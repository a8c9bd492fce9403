package policy

import (
	"encoding/json"
	"fmt"

	"github.com/warrenmq/warren/internal/meta"
	"github.com/warrenmq/warren/internal/queue/fsm"
)

// UpgradedLevel is the feature level that UpgradeChanges leads to. Below it, which in a
// cluster lasts until there is a majority, policies are chosen as storage format 1 did.
const UpgradedLevel = 2

var (
	// protectiveKeys keep messages from being lost, and droppingKeys destroy some.
	protectiveKeys = []string{
		"ha-mode", "target-group-size", "dead-letter-exchange", "dead-letter-routing-key", "dead-letter-strategy", "overflow",
		"federation-upstream", "federation-upstream-set", "federation-upstream-pattern",
	}
	droppingKeys = []string{"message-ttl", "expires", "max-length", "max-length-bytes", "delivery-limit"}
)

// chooseAsFormat1 is choose with no regard to a policy's keys.
func chooseAsFormat1(policies []*policy, target, name string) policy {
	for _, p := range policies {
		if p.covers(target) && p.pattern.Matches(name) {
			return *p
		}
	}
	return policy{}
}

// UpgradeChanges returns the one command that brings the metadata of format 1 up to date.
// It records the times to live that policies gave, and copies the policies that queues would otherwise lose.
func UpgradeChanges(state *meta.State) (changes []meta.Change) {
	declare := func(entity meta.Entity) { changes = append(changes, meta.Change{Op: meta.Declare, Entity: entity}) }
	sets := setsOf(state)
	copied := map[meta.Key]bool{}
	for _, entity := range state.List(meta.KindQueue) {
		q := entity.(*meta.Queue)
		set := sets[q.VHost]
		from := sources{arguments: q.Arguments, policy: set.appliedTo(q, UpgradedLevel-1).Definition}
		if ttl := from.limit("message-ttl"); q.Survives() && ttl != limitIn(q.Arguments, "x-message-ttl") {
			declare(&meta.InheritedTTL{VHost: q.VHost, Queue: q.Name, Milliseconds: uint64(ttl.Value)})
		}
		for _, policies := range [][]*policy{set.ordinary, set.operator} {
			if p := copyToKeep(policies, q); p != nil && !copied[p.Key()] {
				copied[p.Key()] = true
				declare(p)
			}
		}
	}
	declare(&meta.FeatureLevel{Level: UpgradedLevel})
	return changes
}

// copyToKeep returns a copy of a queue's policy that names its type, if passing
// that policy over would take a safeguard away or let the next one drop messages.
func copyToKeep(policies []*policy, q *meta.Queue) *meta.Parameter {
	before := chooseAsFormat1(policies, targetOf(q), q.Name)
	after := choose(policies, targetOf(q), q.Name)
	endangers := before.hasAny(protectiveKeys) || after.hasAny(droppingKeys)
	if before.name == after.name || !endangers {
		return nil
	}
	var doc document
	_ = json.Unmarshal([]byte(before.source.JSON), &doc) // It has been parsed before.
	doc.ApplyTo = targetOf(q)
	_, limited := doc.Definition["delivery-limit"]
	_, deadLetters := doc.Definition["dead-letter-exchange"]
	if q.Type == Classic && limited && !deadLetters {
		doc.Definition["delivery-limit"] = json.RawMessage("-1") // It was meant for quorum queues, and would destroy messages.
	}
	encoded, _ := json.Marshal(doc) // Its parts came from JSON.
	// Equal priorities go by name, and with a space this one sorts next to its original.
	suffix := fmt.Sprintf(" (%s queues)", q.Type)
	copied := *before.source
	copied.Name = before.name[:min(len(before.name), maxNameBytes-len(suffix))] + suffix
	copied.JSON = string(encoded)
	return &copied
}

// inheritedTTL is the time to live of a queue's messages of format 1, given the one that is in force now.
func inheritedTTL(state *meta.State, q *meta.Queue, inForce fsm.Limit) fsm.Limit {
	if state.FeatureLevel() < UpgradedLevel {
		return inForce
	}
	key := (&meta.InheritedTTL{VHost: q.VHost, Queue: q.Name}).Key()
	if inherited, found := state.Get(key).(*meta.InheritedTTL); found {
		return fsm.Limit{Value: int64(inherited.Milliseconds), Set: true}
	}
	return limitIn(q.Arguments, "x-message-ttl")
}
