//go:build external

package campaign

import (
	"slices"
	"testing"
	"time"
)

// fixedPlan inflicts faults one at a time on three nodes.
func fixedPlan(seed uint64, each ...fault) plan {
	p := plan{seed: seed, size: 3, copies: 3, tick: 2 * time.Second, recovery: *recoveryTime, proxies: *withProxies || namespacesRefused() != nil}
	for _, f := range each {
		p.rounds, p.damaging = append(p.rounds, []fault{f}), p.damaging || f.damages
	}
	return p
}

func TestKnownFaultEveryNodeLosesPowerAtOnce(t *testing.T) {
	playClean(t, fixedPlan(1, faultsNamed(t, "power-cut", "power-cut")...))
}

// The run ends by comparing the follower's copy with the others. It has proxies, so that they too are always tested.
func TestKnownFaultFollowerStopsReadingInMidPipeline(t *testing.T) {
	p := fixedPlan(1, fault{name: "pause-follower", inflict: func(r *run) {
		follower := r.machines[slices.IndexFunc(r.machines, func(m *machine) bool { return m.Name != r.leaders[sparseQueue] })]
		r.note("pause %s", follower)
		follower.pause(true)
		r.wait(time.Second)
	}})
	p.proxies = true
	playClean(t, p)
}

func TestNodeWithAnEmptyDirectoryRejoinsWithNoOperator(t *testing.T) {
	playClean(t, fixedPlan(1, fault{name: "wipe-all", damages: true, inflict: func(r *run) { r.wipe([]string{"."}) }}))
}
