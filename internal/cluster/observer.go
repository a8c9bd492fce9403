package cluster

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/warrenmq/warren/internal/cluster/placement"
	"github.com/warrenmq/warren/internal/mesh"
	"github.com/warrenmq/warren/internal/meta"
	"github.com/warrenmq/warren/internal/stats"
	"github.com/warrenmq/warren/replication"
	"github.com/warrenmq/warren/segment"
)

// These go by the Bulk lane, so that a large answer delays no heartbeat.
var (
	reportCall          = mesh.Procedure[stats.Query, *stats.Report]{Name: "stats.report", Lane: mesh.Bulk}
	replicaStatusesCall = mesh.Procedure[[]segment.LogID, []replication.Status]{Name: "stats.replicas", Lane: mesh.Bulk}
	closeConnectionCall = mesh.Procedure[closeConnection, bool]{Name: "stats.close-connection", Lane: mesh.Bulk}
	restartLinkCall     = mesh.Procedure[stats.LinkID, bool]{Name: "stats.restart-link", Lane: mesh.Bulk}
)

type closeConnection struct{ Name, Reason string }

var errStarting = errors.New("the node is still starting")

// Observer asks the other nodes about their clients, queues and links, and answers them. It implements stats.Cluster.
type Observer struct {
	metadata  *metadata
	peers     *mesh.Peers
	logs      *placement.Logs
	collector atomic.Pointer[stats.Collector]
	obey      atomic.Pointer[func(MaintenanceOrder) ([]string, error)]
}

// Share lets the other nodes ask a collector. Until then they list this one as not running.
func (o *Observer) Share(c *stats.Collector) { o.collector.Store(c) }

func (o *Observer) register(mux *mesh.Mux) {
	maintenanceCall.Handle(mux, o.handleOrder)
	handleWithCollector(o, mux, reportCall, (*stats.Collector).Report)
	handleWithCollector(o, mux, restartLinkCall, (*stats.Collector).RestartOwnLink)
	handleWithCollector(o, mux, closeConnectionCall, func(c *stats.Collector, r closeConnection) bool { return c.CloseOwn(r.Name, r.Reason) })
	handleWithCollector(o, mux, replicaStatusesCall, func(_ *stats.Collector, logs []segment.LogID) []replication.Status {
		return o.localStatuses(logs)
	})
}

func handleWithCollector[Request, Response any](o *Observer, mux *mesh.Mux, procedure mesh.Procedure[Request, Response],
	handle func(*stats.Collector, Request) Response,
) {
	procedure.Handle(mux, func(_ string, request Request) (response Response, err error) {
		c := o.collector.Load()
		if c == nil {
			return response, errStarting
		}
		return handle(c, request), nil
	})
}

// askAll calls every node in contact, and returns the answers that come in time, by node ID.
func askAll[Request, Response any](ctx context.Context, peers *mesh.Peers, procedure mesh.Procedure[Request, Response], request Request) map[string]Response {
	var mu sync.Mutex
	var asking sync.WaitGroup
	answers := map[string]Response{}
	for _, link := range peers.Links() {
		if link.Contact() == 0 {
			continue
		}
		asking.Go(func() {
			answer, err := procedure.Call(ctx, link, request)
			if err != nil {
				return
			}
			mu.Lock()
			defer mu.Unlock()
			answers[link.ID] = answer
		})
	}
	asking.Wait()
	return answers
}

func anyTrue(answers map[string]bool) bool {
	return slices.Contains(slices.Collect(maps.Values(answers)), true)
}

// Members implements stats.Cluster.
func (o *Observer) Members() map[string]stats.Node {
	members := map[string]stats.Node{}
	for _, m := range o.metadata.members() {
		members[m.ID] = stats.Node{Name: m.Name, RAM: m.RAM}
	}
	return members
}

// Reports implements stats.Cluster.
func (o *Observer) Reports(ctx context.Context, query stats.Query) []*stats.Report {
	reports := slices.Collect(maps.Values(askAll(ctx, o.peers, reportCall, query)))
	return slices.DeleteFunc(reports, func(r *stats.Report) bool { return r == nil })
}

// CloseConnection implements stats.Cluster.
func (o *Observer) CloseConnection(ctx context.Context, name, reason string) bool {
	return anyTrue(askAll(ctx, o.peers, closeConnectionCall, closeConnection{name, reason}))
}

// RestartLink reports whether another node had the link to restart.
func (o *Observer) RestartLink(ctx context.Context, id stats.LinkID) bool {
	return anyTrue(askAll(ctx, o.peers, restartLinkCall, id))
}

func (o *Observer) localStatuses(logs []segment.LogID) []replication.Status {
	statuses := make([]replication.Status, len(logs))
	for i, log := range logs {
		statuses[i] = o.logs.Replicas.LocalStatus(log)
	}
	return statuses
}

// Placements implements stats.Cluster. It makes one call to each node for all the replicated queues, and none if there are none.
func (o *Observer) Placements(ctx context.Context, query stats.Query) map[stats.Key]stats.Placement {
	placements, members := map[stats.Key]stats.Placement{}, o.Members()
	var replicated []*meta.Placement
	var logs []segment.LogID
	for _, log := range o.logs.All() {
		layout := log.Layout()
		if layout.OfExchange || !query.CoversQueue(layout.VHost, layout.Name) || query.Local && layout.Copy == nil {
			continue
		}
		placements[stats.Key{VHost: layout.VHost, Name: layout.Name}] = stats.Placement{First: members[layout.Holders[0]].Name}
		if len(layout.Holders) > 1 || layout.Quorum {
			replicated = append(replicated, &layout.Placement)
			logs = append(logs, layout.Log)
		}
	}
	if len(logs) == 0 {
		return placements
	}
	answers := askAll(ctx, o.peers, replicaStatusesCall, logs)
	answers[o.metadata.self] = o.localStatuses(logs)
	for i, p := range replicated {
		statuses := make(groupStatus, len(p.Holders))
		for _, node := range p.Holders {
			if answer := answers[node]; len(answer) == len(logs) {
				statuses[node] = answer[i]
			}
		}
		placements[stats.Key{VHost: p.VHost, Name: p.Name}] = stats.Placement{
			First: members[p.Holders[0]].Name, Replicas: replicaStats(p.Holders, statuses, members), Own: raftStats(answers[o.metadata.self][i]),
		}
	}
	return placements
}

// raftStats returns nil for a node that has no replica.
func raftStats(s replication.Status) *stats.Raft {
	if s.Term == 0 {
		return nil
	}
	return &stats.Raft{
		Term: s.Term, Last: s.Last, Committed: s.Committed, Checkpoint: s.Floor, Segments: s.Upkeep.Segments, CommitLatency: s.Upkeep.CommitLatency,
	}
}

func replicaStats(holders []string, statuses groupStatus, members map[string]stats.Node) []stats.Replica {
	replicas := make([]stats.Replica, 0, len(holders))
	for _, node := range holders {
		if member, known := members[node]; known {
			r := statuses.describe(node, len(holders))
			replicas = append(replicas, stats.Replica{Node: member.Name, Running: r.Running, Synchronised: r.Synchronised, Lag: r.Lag, Missing: r.Missing})
		}
	}
	slices.SortFunc(replicas, func(a, b stats.Replica) int { return strings.Compare(a.Node, b.Node) })
	return replicas
}
