package replication

import (
	"context"

	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/internal/mesh"
	"github.com/warrenmq/warren/replication/raftcore"
	"github.com/warrenmq/warren/segment"
)

// replica is this node's member of one log's group. It only holds its parts together.
type replica struct {
	cancel   context.CancelFunc
	core     *core
	follower follower
	elector  elector
	reporter reporter
	exporter exporter
	operator operator
}

func (m *Manager) newReplica(id segment.LogID, storage Storage, placement Placement) *replica {
	ctx, cancel := context.WithCancel(m.tasks.ctx)
	e := &env{
		id: id, storage: storage, placement: placement,
		peers: m.peers, tasks: m.tasks, logger: m.options.Logger, ctx: ctx, worker: newWorker(ctx, m.tasks),
	}
	c, stats := newCore(e, m.votes), new(syncStats)
	f := &fetcher{core: c, limits: &m.limits, stats: stats}
	e.worker.step = (&maintainer{core: c, fetcher: f, limits: &m.limits}).step
	return &replica{
		cancel: cancel, core: c,
		follower: follower{c, stats, &forkFinder{core: c}},
		elector:  elector{c, &m.health},
		reporter: reporter{c, &m.health, stats, &doubtTracker{vote: c.vote}},
		exporter: exporter{c},
		operator: operator{c, f},
	}
}

// register has a mux pass each call to the part of the replica that answers it.
func (m *Manager) register(mux *mesh.Mux) {
	probeCall.Handle(mux, func(from string, call forLog[probe]) (Status, error) {
		r := m.replica(call.Log)
		if r == nil {
			return Status{LeaderEpoch: m.options.LocalEpoch(call.Log)}, nil
		}
		return r.reporter.handleProbe(from, call.Request)
	})
	noticeCall.Handle(mux, func(from string, call forLog[notice]) (mesh.None, error) {
		m.options.OnLeaderChange(call.Log)
		if r := m.replica(call.Log); r != nil {
			r.reporter.handleNotice(from, call.Request)
		}
		return mesh.None{}, nil
	})
	handleValue(m, mux, commitCall, (*replica).answerCommitQuery)
	handleValue(m, mux, campaignCall, (*replica).campaign)
	handleValue(m, mux, voteCall, func(r *replica, request voteRequest) (raftcore.VoteResponse, error) {
		return r.elector.handleVote(request)
	})
	handleValue(m, mux, timelineCall, func(r *replica, _ mesh.None) (leaderTimeline, error) { return r.core.timeline() })
	handleValue(m, mux, commandCall, func(r *replica, request commandRequest) (mesh.None, error) {
		return mesh.None{}, r.operator.handleCommand(request)
	})
	m.handleFields(mux, appendCall, func(r *replica, from string, fields *field.Reader) ([]byte, error) {
		return r.follower.handleAppend(from, fields)
	})
	m.handleFields(mux, installCall, func(r *replica, from string, fields *field.Reader) ([]byte, error) {
		return r.follower.handleInstall(from, fields)
	})
	m.handleFields(mux, fetchCall, func(r *replica, _ string, fields *field.Reader) ([]byte, error) {
		return r.exporter.handleFetch(fields)
	})
}

// campaign returns the replica's status once it has won or lost.
func (r *replica) campaign(request nomination) (Status, error) {
	if err := r.elector.campaign(request); err != nil {
		return Status{}, err
	}
	return r.reporter.handleProbe("", probe{})
}

func handleValue[Request, Response any](m *Manager, mux *mesh.Mux, procedure mesh.Procedure[forLog[Request], Response],
	handle func(*replica, Request) (Response, error),
) {
	procedure.Handle(mux, func(_ string, call forLog[Request]) (response Response, err error) {
		r := m.replica(call.Log)
		if r == nil {
			return response, errNoReplica
		}
		return handle(r, call.Request)
	})
}

func (m *Manager) handleFields(mux *mesh.Mux, method mesh.Method, handle func(r *replica, from string, fields *field.Reader) ([]byte, error)) {
	mux.Handle(method, func(from string, request []byte) ([]byte, error) {
		fields := &field.Reader{Rest: request}
		r := m.replica(readLogID(fields))
		if r == nil {
			return nil, errNoReplica
		}
		return handle(r, from, fields)
	})
}
