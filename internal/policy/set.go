package policy

import (
	"cmp"
	"slices"
	"strings"

	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/meta"
	"github.com/warrenmq/warren/internal/queue/fsm"
)

// Set is a virtual host's policies. The zero value is empty.
type Set struct {
	// Each list has the highest priority first, and equal ones in order of name.
	ordinary, operator []*policy
}

// setsOf returns each virtual host's policies.
func setsOf(state *meta.State) map[string]*Set {
	sets := map[string]*Set{}
	for _, entity := range state.List(meta.KindVHost) {
		sets[entity.Key().Name] = new(Set)
	}
	for _, entity := range state.List(meta.KindParameter) {
		if p := entity.(*meta.Parameter); Is(p) {
			sets[p.VHost].Put(p)
		}
	}
	return sets
}

// Clone returns a set that can be changed apart from this one.
func (s *Set) Clone() *Set { return &Set{slices.Clone(s.ordinary), slices.Clone(s.operator)} }

func (s *Set) listFor(p *meta.Parameter) *[]*policy {
	if p.Component == meta.OperatorPolicyComponent {
		return &s.operator
	}
	return &s.ordinary
}

// Put adds a policy, or replaces the one with its name. One that an earlier
// version stored and that is not valid today applies to nothing.
func (s *Set) Put(p *meta.Parameter) {
	s.Remove(p)
	parsed, err := parse(p)
	if err != nil {
		return
	}
	list := s.listFor(p)
	*list = append(*list, parsed)
	slices.SortFunc(*list, func(a, b *policy) int {
		return cmp.Or(cmp.Compare(b.priority, a.priority), strings.Compare(a.name, b.name))
	})
}

// Remove removes a policy, if it is there.
func (s *Set) Remove(p *meta.Parameter) {
	list := s.listFor(p)
	*list = slices.DeleteFunc(*list, func(other *policy) bool { return other.name == p.Name })
}

// foreignKeys are those that RabbitMQ's queues of each type lack. A key that only Warren has is never listed.
var foreignKeys = map[string][]string{
	"classic_queues": {
		"delivery-limit", "dead-letter-strategy", "max-in-memory-length", "max-in-memory-bytes", "target-group-size",
		"max-age", "stream-max-segment-size-bytes", "initial-cluster-size",
	},
	"quorum_queues": {
		"queue-mode", "ha-mode", "ha-params", "ha-sync-mode", "ha-promote-on-shutdown", "ha-promote-on-failure", "queue-master-locator",
		"max-age", "stream-max-segment-size-bytes", "initial-cluster-size",
	},
	streamTarget: {
		"message-ttl", "expires", "max-length", "overflow", "dead-letter-exchange", "dead-letter-routing-key", "dead-letter-strategy",
		"delivery-limit", "max-in-memory-length", "max-in-memory-bytes", "target-group-size", "queue-mode", "queue-version",
		"ha-mode", "ha-params", "ha-sync-mode", "ha-promote-on-shutdown", "ha-promote-on-failure", "queue-master-locator",
	},
}

// covers reports whether the policy's apply-to takes in a target.
func (p *policy) covers(target string) bool {
	switch p.applyTo {
	case "all", target:
		return true
	case "queues":
		return target != exchangeTarget
	}
	return false
}

// suits reports whether the policy is meant for a target: it names that one, or has no key of another type of queue.
func (p *policy) suits(target string) bool {
	return p.applyTo == target || !p.hasAny(foreignKeys[target])
}

// choose returns the first policy that fits a queue or an exchange, or an empty one.
func choose(policies []*policy, target, name string) policy {
	for _, p := range policies {
		if p.covers(target) && p.suits(target) && p.pattern.Matches(name) {
			return *p
		}
	}
	return policy{}
}

// Applied is the policies that apply to a queue.
type Applied struct {
	// Name and OperatorName are empty where there is none.
	Name, OperatorName string
	// Definition is what they ask for together.
	Definition message.Table
}

// appliedTo chooses a queue's policy and operator policy by the rules of a feature level, and merges them.
func (s *Set) appliedTo(q *meta.Queue, featureLevel uint64) Applied {
	pick := choose
	if featureLevel < UpgradedLevel {
		pick = chooseAsFormat1
	}
	ordinary := pick(s.ordinary, targetOf(q), q.Name)
	operator := pick(s.operator, targetOf(q), q.Name)
	merged := ordinary.definition
	for _, imposed := range operator.definition {
		if operatorWins(imposed, limitIn(merged, imposed.Name)) {
			merged = merged.With(imposed.Name, imposed.Value)
		}
	}
	return Applied{Name: ordinary.name, OperatorName: operator.name, Definition: merged}
}

// operatorWins settles a key that an operator policy sets: the lower of two
// limits wins, the larger of two group sizes, and otherwise the operator.
func operatorWins(key message.Field, own fsm.Limit) bool {
	imposed, isNumber := key.Value.AsInt()
	switch {
	case !isNumber || !own.Set || key.Name == "queue-version":
		return true
	case key.Name == "target-group-size" || key.Name == "ha-params":
		return imposed > own.Value
	case imposed < 0 || own.Value < 0:
		return imposed > own.Value // A negative limit is none, so any other is stricter.
	}
	return imposed < own.Value
}

// ForExchange returns the name of an exchange's policy, and its alternate exchange. The default exchange has neither.
func (s *Set) ForExchange(x *meta.Exchange) (name, alternate string) {
	if x.Name == "" {
		return "", ""
	}
	chosen := choose(s.ordinary, exchangeTarget, x.Name)
	alternate, set := x.Arguments.Text("alternate-exchange")
	if !set {
		alternate, _ = chosen.definition.Text("alternate-exchange")
	}
	return chosen.name, alternate
}
