package cluster

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/warrenmq/warren/internal/meta"
	"github.com/warrenmq/warren/internal/stats"
	"github.com/warrenmq/warren/replication"
	"github.com/warrenmq/warren/segment"
)

var errStarting = errors.New("the node is still starting")

// Observe lets the other nodes ask a collector. Until then they list this one as not running.
func (n *Node) Observe(c *stats.Collector) { n.collector.Store(c) }

// Observer is the cluster as a stats.Cluster.
func (n *Node) Observer() stats.Cluster { return observer{n} }

type observer struct{ node *Node }

// Standings is one node's replicas.
type Standings struct {
	ByLog map[segment.LogID]replication.Status
}

// Dismissal asks a node to close a connection.
type Dismissal struct{ Name, Reason string }

func (s service) Report(query *stats.Query, report *stats.Report) error {
	c := s.node.collector.Load()
	if c == nil {
		return errStarting
	}
	*report = *c.Report(*query)
	return nil
}

func (s service) Standings(logs *[]segment.LogID, standings *Standings) error {
	if s.node.collector.Load() == nil {
		return errStarting
	}
	standings.ByLog = s.node.standings(*logs)
	return nil
}

func (s service) Dismiss(d *Dismissal, outcome *Empty) error {
	c := s.node.collector.Load()
	outcome.Done = c != nil && c.CloseOwn(d.Name, d.Reason)
	return nil
}

// askAll returns the answers that come in time, by node ID. It uses the bulk stream, so that a large one delays no heartbeat.
func askAll[Response, Request any](ctx context.Context, n *Node, method string, request *Request) map[string]*Response {
	var mu sync.Mutex
	var asking sync.WaitGroup
	answers := map[string]*Response{}
	for _, p := range n.peers.all() {
		if p.contact.Load() == 0 {
			continue
		}
		asking.Go(func() {
			if answer, err := callOn[Response](ctx, p, bulkStream, method, request); err == nil {
				mu.Lock()
				defer mu.Unlock()
				answers[p.ID] = answer
			}
		})
	}
	asking.Wait()
	return answers
}

func (o observer) Members() map[string]stats.Node {
	members := map[string]stats.Node{}
	for _, m := range *o.node.members.Load() {
		members[m.ID] = stats.Node{Name: m.Name, RAM: m.RAM}
	}
	return members
}

func (o observer) Reports(ctx context.Context, query stats.Query) []*stats.Report {
	return slices.Collect(maps.Values(askAll[stats.Report](ctx, o.node, "Report", &query)))
}

func (o observer) CloseConnection(ctx context.Context, name, reason string) bool {
	for _, outcome := range askAll[Empty](ctx, o.node, "Dismiss", &Dismissal{name, reason}) {
		if outcome.Done {
			return true
		}
	}
	return false
}

// Placements makes one call to each node for all the replicated queues, and none if there are none.
func (o observer) Placements(ctx context.Context, query stats.Query) map[stats.Key]stats.Placement {
	placements, members := map[stats.Key]stats.Placement{}, o.Members()
	var replicated []*meta.Placement
	var logs []segment.LogID
	for _, h := range o.node.roaming.all() {
		layout := h.layout.Load()
		if layout.OfExchange || !query.CoversQueue(layout.VHost, layout.Name) || query.Local && layout.Copy == nil {
			continue
		}
		placements[stats.Key{VHost: layout.VHost, Name: layout.Name}] = stats.Placement{First: members[layout.Holders[0]].Name}
		if len(layout.Holders) > 1 || layout.Quorum {
			replicated, logs = append(replicated, &layout.Placement), append(logs, h.log)
		}
	}
	if len(logs) == 0 {
		return placements
	}
	answers := askAll[Standings](ctx, o.node, "Standings", &logs)
	answers[o.node.id()] = &Standings{o.node.standings(logs)}
	for _, p := range replicated {
		placements[stats.Key{VHost: p.VHost, Name: p.Name}] = stats.Placement{First: members[p.Holders[0]].Name, Replicas: replicasOf(p, answers, members)}
	}
	return placements
}

func replicasOf(p *meta.Placement, answers map[string]*Standings, members map[string]stats.Node) []stats.Replica {
	standings := make(map[string]replication.Status, len(p.Holders))
	for _, node := range p.Holders {
		if answer := answers[node]; answer != nil {
			standings[node] = answer.ByLog[p.Log]
		}
	}
	latest, replicas := latestRoster(standings), make([]stats.Replica, 0, len(p.Holders))
	for _, node := range p.Holders {
		s, running := standings[node]
		r := describeReplica(node, s, latest)
		if member, known := members[node]; known {
			synchronised := r.Synchronised || running && len(p.Holders) == 1 && len(latest.Membership.Members) == 0
			replicas = append(replicas, stats.Replica{Node: member.Name, Running: running, Synchronised: synchronised, Lag: r.Lag, Missing: r.Missing})
		}
	}
	slices.SortFunc(replicas, func(a, b stats.Replica) int { return strings.Compare(a.Node, b.Node) })
	return replicas
}

func (n *Node) standings(logs []segment.LogID) map[segment.LogID]replication.Status {
	statuses := make(map[segment.LogID]replication.Status, len(logs))
	for _, log := range logs {
		statuses[log] = n.replicas.LocalStatus(log)
	}
	return statuses
}
