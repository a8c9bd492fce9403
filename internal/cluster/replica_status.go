package cluster

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/meta"
	"github.com/warrenmq/warren/replication"
	"golang.org/x/sync/errgroup"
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

// ErrNoSuchQueue reports a key that names no durable queue and no durable delaying exchange.
var ErrNoSuchQueue = errors.New("there is no such durable queue")

// maxSurveys bounds the queues that one listing asks about at once.
const maxSurveys = 32

func (n *Node) homeOf(key meta.Key) (*roamingHome, error) {
	n.meta.Lock()
	log, durable := meta.DurableLog(n.meta.Get(key))
	n.meta.Unlock()
	if h := n.roaming.get(log); durable && h != nil {
		return h, nil
	}
	return nil, fmt.Errorf("%w: %s", ErrNoSuchQueue, broker.Describe(key))
}

func (h *roamingHome) survey() map[string]replication.Status {
	return h.node.replicas.Probe(h.node.running, h.log, h.layout.Load().Holders)
}

// Replicas asks the nodes that hold a queue's messages, or an exchange's.
func (n *Node) Replicas(key meta.Key) (Replicas, error) {
	h, err := n.homeOf(key)
	if err != nil {
		return Replicas{}, err
	}
	return h.describe(h.survey()), nil
}

// replicated returns the logs that have, or should have, more than one copy, in order of name.
func (n *Node) replicated() []*roamingHome {
	homes := slices.DeleteFunc(n.roaming.all(), func(h *roamingHome) bool {
		layout := h.layout.Load()
		return len(layout.Holders) < 2 && !layout.Wanted() && !layout.Quorum
	})
	slices.SortFunc(homes, func(a, b *roamingHome) int {
		x, y := a.layout.Load(), b.layout.Load()
		return cmp.Or(strings.Compare(x.VHost, y.VHost), strings.Compare(x.Name, y.Name))
	})
	return homes
}

func surveyAll(homes []*roamingHome) []map[string]replication.Status {
	surveys := make([]map[string]replication.Status, len(homes))
	var group errgroup.Group
	group.SetLimit(maxSurveys)
	for i, h := range homes {
		group.Go(func() error {
			surveys[i] = h.survey()
			return nil
		})
	}
	_ = group.Wait() // None fails.
	return surveys
}

// AllReplicas is Replicas for all that are replicated.
func (n *Node) AllReplicas() []Replicas {
	homes := n.replicated()
	all := make([]Replicas, len(homes))
	for i, standings := range surveyAll(homes) {
		all[i] = homes[i].describe(standings)
	}
	return all
}

// latestRoster is the leader's or, with none, that of the longest log. A local log has none.
func latestRoster(standings map[string]replication.Status) (latest replication.Status) {
	if leader := replication.Leader(standings); leader != "" {
		return standings[leader]
	}
	for _, s := range standings {
		if s.Intact && replication.CompareLogs(s, latest) > 0 {
			latest = s
		}
	}
	return latest
}

func (h *roamingHome) describe(standings map[string]replication.Status) Replicas {
	layout, latest, leader := h.layout.Load(), latestRoster(standings), replication.Leader(standings)
	r := Replicas{VHost: layout.VHost, Name: layout.Name, Type: "classic", Term: latest.Term, Wanted: h.Plan(nil).Size}
	if layout.OfExchange {
		r.Type = "exchange"
	} else if layout.Quorum {
		r.Type = "quorum"
	}
	for _, node := range layout.Holders {
		m := h.node.member(node)
		if m == nil {
			continue
		}
		s, running := standings[node]
		replica := describeReplica(node, s, latest)
		if replica.Node, replica.Zone, replica.Running = m.Name, m.Zone, running; len(layout.Holders) == 1 && len(latest.Membership.Members) == 0 {
			replica.Votes, replica.Synchronised = true, running
		}
		if r.Members = append(r.Members, replica); node == leader && s.LeaderEpoch != 0 {
			r.Leader = m.Name
		}
	}
	slices.SortFunc(r.Members, func(a, b Replica) int { return strings.Compare(a.Node, b.Node) })
	r.assess(max(latest.Membership.Voters(), 1))
	return r
}

func describeReplica(node string, s, latest replication.Status) Replica {
	listed, isListed := latest.Membership.Find(node)
	current := isListed && s.Intact && s.Member.Incarnation == listed.Incarnation
	// A new member knows of its own vote only once it has the log up to there.
	r := Replica{
		Votes: listed.Voter && (current || s.Member.Node == ""), Synchronised: current && s.Missing == 0 && s.Member.Voter && s.Last >= latest.Floor, Missing: s.Missing,
		Syncing: s.CatchUp.Active, Fetched: s.CatchUp.Fetched, ReceivedBytes: s.CatchUp.ReceivedBytes,
	}
	if current {
		r.Lag = latest.Last - min(s.Last, latest.Last)
	}
	if r.Syncing && s.CatchUp.Rate > 0 {
		r.SecondsLeft = float64(s.Missing) / s.CatchUp.Rate
	}
	return r
}

// assess works out what the queue survives: it needs a majority of its voters, and one of them synchronised.
func (r *Replicas) assess(voters int) {
	running, synchronised := countVoters(r.Members)
	r.Survives = max(0, min(running-(voters/2+1), synchronised-1))
	switch {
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

func countVoters(members []Replica) (running, synchronised int) {
	for _, m := range members {
		if m.Running && m.Votes {
			if running++; m.Synchronised {
				synchronised++
			}
		}
	}
	return running, synchronised
}
