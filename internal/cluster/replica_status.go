package cluster

import (
	"fmt"

	"github.com/warrenmq/warren/replication"
)

// Replicas is where a durable queue's messages are, or a delaying exchange's.
type Replicas struct {
	VHost string `json:"vhost"`
	Name  string `json:"name"`
	// Type is classic, quorum or exchange.
	Type string `json:"type"`
	// Leader is the node that serves it, if any does.
	Leader string `json:"leader"`
	// Term rises with each election.
	Term    uint64    `json:"term"`
	Members []Replica `json:"members"`
	// Wanted is the number of copies that its arguments and its policy lead to.
	Wanted int `json:"wanted"`
	// Survives is how many more nodes may fail now, whichever they are, while it goes on with all its messages.
	Survives int    `json:"survives"`
	Note     string `json:"note,omitempty"`
}

// Replica is one node's copy.
type Replica struct {
	Node    string `json:"node"`
	Zone    string `json:"zone,omitempty"`
	Running bool   `json:"running"`
	Votes   bool   `json:"votes"`
	// Synchronised says that it has every message, and so could serve.
	Synchronised bool `json:"synchronised"`
	// Lag is the log entries that it is behind the leader, and Missing the older messages that it lacks.
	Lag     uint64 `json:"lag"`
	Missing uint64 `json:"missing"`
	// Syncing says that it is fetching those. SecondsLeft is an estimate, or zero if there is none yet.
	Syncing     bool    `json:"syncing"`
	SecondsLeft float64 `json:"seconds_left"`
	// Fetched counts the messages that catch-up has brought since its node started.
	Fetched uint64 `json:"fetched"`
	// ReceivedBytes counts what has come over the network for it since then, in log entries and in catch-up.
	ReceivedBytes uint64 `json:"received_bytes"`
}

// groupStatus has the answers of a log's holders to a probe, by node ID.
type groupStatus map[string]replication.Status

// latest is the leader's status or, with no leader, that of the longest log. A local log has no members in it.
func (g groupStatus) latest() (latest replication.Status) {
	if leader := replication.Leader(g); leader != "" {
		return g[leader]
	}
	for _, s := range g {
		if s.Intact && replication.CompareLogs(s, latest) > 0 {
			latest = s
		}
	}
	return latest
}

// describe returns a node's copy of a log that has so many holders, with no name or zone.
func (g groupStatus) describe(node string, holders int) Replica {
	s, running := g[node]
	r := Replica{Running: running, Missing: s.Missing, Syncing: s.CatchUp.Active, Fetched: s.CatchUp.Fetched, ReceivedBytes: s.CatchUp.ReceivedBytes}
	if r.Syncing && s.CatchUp.Rate > 0 {
		r.SecondsLeft = float64(s.Missing) / s.CatchUp.Rate
	}
	latest := g.latest()
	listed, isListed := latest.Membership.Find(node)
	switch {
	case holders == 1 && len(latest.Membership.Members) == 0: // It is a local log.
		r.Votes, r.Synchronised = true, running
	case isListed && s.Intact && s.Member.Incarnation == listed.Incarnation:
		r.Votes = listed.Voter
		// A new member knows of its own vote only once it has the log up to there.
		r.Synchronised = s.Missing == 0 && s.Member.Voter && s.Last >= latest.Floor
		r.Lag = latest.Last - min(s.Last, latest.Last)
	case s.Member.Node == "": // It has not said who it is, so it may still be the one that is listed.
		r.Votes = listed.Voter
	}
	return r
}

// assess works out what the queue survives: it needs a majority of its voters, and one of them synchronised.
func (r *Replicas) assess(voters int) {
	running, synchronised := countVoters(r.Members)
	r.Survives = max(0, min(running-(voters/2+1), synchronised-1))
	switch {
	case voters == 1 && running == 0:
		r.Note = "its only copy is on a node that is down"
	case 2*running <= voters:
		r.Note = fmt.Sprintf("%d of its %d voters are running, and it needs a majority", running, voters)
	case synchronised == 0 && r.Leader == "":
		r.Note = "no running replica is synchronised: it waits for one, or for an operator to recover it"
	case synchronised == 1 && running > 1:
		r.Note = "only one replica is synchronised, so there is no failover yet"
	case voters == 2:
		r.Note = "two voters survive no failure"
	}
}

// countVoters counts those that are running, and those of them that are synchronised.
func countVoters(members []Replica) (running, synchronised int) {
	for _, m := range members {
		if !m.Running || !m.Votes {
			continue
		}
		running++
		if m.Synchronised {
			synchronised++
		}
	}
	return running, synchronised
}
