package server

import (
	"context"
	"errors"
	"time"

	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/cluster"
	"github.com/warrenmq/warren/internal/socket"
	"github.com/warrenmq/warren/internal/stats"
)

// maintenance drains and revives the node.
type maintenance struct {
	name    string
	broker  *broker.Broker
	clients *socket.Server
	stats   stats.Source
	// cluster is nil for a node on its own.
	cluster *cluster.Node
}

// A drain looks how far it has got every drainInterval. After that the node gives up any queue that it is elected to lead, every drainedInterval.
const drainInterval, drainedInterval = 100 * time.Millisecond, 2 * time.Second

// obey is an admin.Maintenance.
func (m *maintenance) obey(ctx context.Context, order cluster.MaintenanceOrder) (left []string, err error) {
	switch {
	case order.Node != m.name && m.cluster == nil:
		return nil, cluster.ErrNoSuchNode
	case order.Node != m.name:
		return m.cluster.Observer().PassOn(ctx, order)
	case order.Drain:
		return m.drain(ctx, order.MoveQueues)
	}
	m.broker.SetDrained(false)
	return nil, nil
}

// drain lasts until the node is revived, or stops.
func (m *maintenance) drain(ctx context.Context, moveQueues bool) (left []string, err error) {
	m.broker.SetDrained(true)
	for ticks := time.Tick(drainInterval); m.isDrained() && m.broker.Serving() == nil; {
		clients := m.clients.DisconnectAll(broker.ErrDrained)
		if queues := m.evacuate(ctx, moveQueues); clients == 0 && queues.Pending == 0 {
			return queues.Left, nil
		}
		select {
		case <-ticks:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	return nil, &cluster.RefusedError{Reason: "the node was revived, or has stopped serving"}
}

func (m *maintenance) isDrained() bool { return errors.Is(m.broker.InService(), broker.ErrDrained) }

func (m *maintenance) evacuate(ctx context.Context, moveQueues bool) cluster.Evacuation {
	if m.cluster == nil {
		return cluster.Evacuation{}
	}
	var drained []string
	for _, n := range m.stats.Snapshot(ctx, stats.Query{Parts: stats.Nodes, Raw: true}).Nodes {
		if n.Drained {
			drained = append(drained, n.Name)
		}
	}
	return m.cluster.ReplicaAdmin().Evacuate(moveQueues, drained)
}

// watch takes other nodes' orders, and keeps a drained node from leading.
func (m *maintenance) watch(ctx context.Context) {
	if m.cluster != nil {
		m.cluster.Observer().ObeyWith(func(order cluster.MaintenanceOrder) ([]string, error) { return m.obey(ctx, order) })
	}
	for ticks := time.Tick(drainedInterval); ; {
		select {
		case <-ticks:
		case <-ctx.Done():
			return
		}
		if m.isDrained() {
			m.evacuate(ctx, false)
		}
	}
}
