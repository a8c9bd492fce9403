package cluster

import (
	"sync/atomic"
	"time"

	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/cluster/consensus"
	"github.com/warrenmq/warren/internal/cluster/rollback"
	"github.com/warrenmq/warren/internal/mesh"
)

// catchUpSlack is how many entries behind a node may be, and still be waited for.
const catchUpSlack = 256

var heartbeatCall = mesh.Procedure[heartbeat, heartbeatReply]{Name: "cluster.heartbeat", Lane: mesh.Control}

// heartbeat is what nodes keep telling each other. It is also what the failure detector hears of an idle node.
type heartbeat struct {
	Boot             string
	Raft             consensus.Status
	Applied, Settled uint64
	// AppliedTerm is the last command's. Indexes can be compared only between nodes that have the same.
	AppliedTerm uint64
	Age         rollback.Mark
	// Grants says that the sender leads, and has the authority to grant leases.
	Grants bool
	Alarm  string
	// OfferedLinks names the shovels in its configuration file.
	OfferedLinks []string
}

type heartbeatReply struct {
	Term  uint64
	Lease grant
}

// heartbeats sends and answers them. Neither waits for a disk or for the metadata's lock.
type heartbeats struct {
	env      *env
	boot     string
	metadata *metadata
	group    *consensus.Group
	peers    *peerTable
	leases   *leases
	forks    *forkFinder
	ages     *rollback.Detector
	// broker has the node's alarm, once it has booted.
	broker       *atomic.Pointer[broker.Broker]
	offeredLinks atomic.Pointer[[]string]
}

// attach implements mesh.Service.
func (h *heartbeats) attach(link *mesh.Link) (run func()) {
	p := h.peers.add(link)
	return func() {
		h.env.background.Go(func() { h.send(p) })
		// The sender may be waiting to take a lease, and the loss of a leader should be acted on at once.
		<-link.Done()
		h.peers.remove(p)
		h.group.PeersChanged()
		h.env.progress.Raise()
	}
}

func (h *heartbeats) compose() heartbeat {
	applied := h.metadata.summary.Load().timeline()
	beat := heartbeat{
		Boot: h.boot, Raft: h.group.Status(), Grants: h.leases.authorityLeft() > 0,
		Applied: applied.Last, AppliedTerm: applied.LastTerm(), Settled: h.metadata.settled.get(), Age: h.ages.Own(),
	}
	if offered := h.offeredLinks.Load(); offered != nil {
		beat.OfferedLinks = *offered
	}
	if b := h.broker.Load(); b != nil {
		beat.Alarm = b.OwnAlarm()
	}
	return beat
}

// send runs until the link ends.
func (h *heartbeats) send(p *peer) {
	for {
		askedAt := h.env.uptime()
		reply, err := heartbeatCall.Call(h.env.running, p, h.compose())
		if err != nil {
			p.Close(err)
			return
		}
		p.answered.Store(&termReport{reply.Term, askedAt})
		if h.group.Leading() {
			h.leases.renewAuthority()
		}
		if reply.Lease.For > 0 && h.forks.trusts(reply.Term) {
			h.leases.take(p, reply.Lease, askedAt)
		}
		if !h.env.pause(h.interval(p), p.beatNow) {
			return
		}
	}
}

// interval is short while this node waits for the peer to grant it a lease, which comes only in answer to a heartbeat.
func (h *heartbeats) interval(p *peer) time.Duration {
	if p.heard.Load().Grants && !h.leases.fresh() {
		return h.env.pace() / 20
	}
	return h.env.pace()
}

func (h *heartbeats) noteProgress(p *peer, beat *heartbeat) {
	p.applied.raise(beat.Applied)
	h.metadata.settled.raise(beat.Settled)
	if beat.Applied+catchUpSlack >= h.metadata.applied() && beat.Applied >= p.missed.get() {
		p.lagging.Store(false)
	}
}

func (h *heartbeats) answer(from string, beat heartbeat) (heartbeatReply, error) {
	p := h.peers.get(from)
	if p == nil || p.Boot != beat.Boot {
		return heartbeatReply{}, mesh.ErrUnreachable // It came by a link that has ended since.
	}
	if before := p.heard.Swap(&beat); before.Raft != beat.Raft {
		h.group.PeersChanged()
	}
	h.ages.Remember(from, beat.Age)
	if beat.AppliedTerm == h.metadata.summary.Load().timeline().LastTerm() {
		h.noteProgress(p, &beat)
	}
	if beat.Grants && !h.leases.fresh() {
		p.beatNow.pull()
	}
	h.env.progress.Raise()
	return heartbeatReply{Term: h.group.Status().Term, Lease: h.leases.grant(p)}, nil
}
