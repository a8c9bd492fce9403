package server

import (
	"context"
	"errors"
	"time"

	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/cluster"
	"github.com/warrenmq/warren/internal/stats"
)

// A drain looks how far it has got every drainInterval. After that the node gives up any queue that it is elected to lead, every drainedInterval.
const drainInterval, drainedInterval = 100 * time.Millisecond, 2 * time.Second

// Drain implements admin.Maintenance. It lasts until Revive, or until the node stops.
func (s *Server) Drain(ctx context.Context, moveQueues bool) (left []string, err error) {
	s.broker.SetDrained(true)
	for ticks := time.Tick(drainInterval); s.isDrained() && s.broker.Serving() == nil; {
		clients := s.amqp.DisconnectAll(broker.ErrDrained)
		if queues := s.evacuate(ctx, moveQueues); clients == 0 && queues.Pending == 0 {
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

// Revive implements admin.Maintenance.
func (s *Server) Revive() { s.broker.SetDrained(false) }

func (s *Server) isDrained() bool { return errors.Is(s.broker.InService(), broker.ErrDrained) }

func (s *Server) evacuate(ctx context.Context, moveQueues bool) cluster.Evacuation {
	if s.cluster == nil {
		return cluster.Evacuation{}
	}
	var drained []string
	for _, n := range s.stats.Snapshot(ctx, stats.Query{Parts: stats.Nodes, Raw: true}).Nodes {
		if n.Drained {
			drained = append(drained, n.Name)
		}
	}
	return s.cluster.ReplicaAdmin().Evacuate(moveQueues, drained)
}

func (s *Server) stayDrained(ctx context.Context) {
	for ticks := time.Tick(drainedInterval); ; {
		select {
		case <-ticks:
		case <-ctx.Done():
			return
		}
		if s.isDrained() {
			s.evacuate(ctx, false)
		}
	}
}
