package replication

import "slices"

// Placement is the cluster's record of where one log's copies are.
type Placement interface {
	// Label names the log for an operator.
	Label() string
	// Plan returns where the copies are, and should be. If there are too many,
	// it keeps the preferred holders, in that order.
	Plan(preferred []string) Plan
	// SetHolders records other holders, unless the record has changed since that version.
	// A node that is left out deletes its copy.
	SetHolders(version uint64, holders []string) error
	// OnLeaderReady is called once this node leads the log and accepts clients.
	OnLeaderReady()
}

// Plan is where a log's copies are, and should be.
type Plan struct {
	// Holders are the nodes that may have a copy, in the cluster's record of this Version.
	Holders []string
	Version uint64
	// Wanted are the nodes that should have one. They are fewer than Size while too few are in contact.
	Wanted []string
	Size   int
	// NeedsMajority says that the log is never served by one node alone while it waits for the others.
	NeedsMajority bool
	// Manual leaves a new member unsynchronised until an operator asks it to fetch.
	Manual bool
	// BatchSize is the most messages in one fetch, or zero for the default.
	BatchSize int
	// Current says that this node is sure to have the cluster's latest record.
	Current bool
}

// wantsGroup reports whether a node's local log should be made a replicated one now.
func (p *Plan) wantsGroup(self string, inContact func(node string) bool) bool {
	if p.Size <= 1 && slices.Equal(p.Wanted, []string{self}) {
		return false
	}
	return p.NeedsMajority || countFunc(p.Wanted, inContact) >= majority(p.Size)
}

func countFunc[T any](values []T, counts func(T) bool) (count int) {
	for _, value := range values {
		if counts(value) {
			count++
		}
	}
	return count
}
