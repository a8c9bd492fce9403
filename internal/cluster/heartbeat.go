package cluster

import (
	"sync/atomic"

	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/cluster/consensus"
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
	beat := heartbeat{
		Boot: h.boot, Raft: h.group.Status(), Grants: h.leases.authorityLeft() > 0,
		Applied: h.metadata.applied(), Settled: h.metadata.settled.get(),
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
		h.leases.take(p, reply.Lease, askedAt)
		if !h.env.pause(h.env.pace(), p.beatNow) {
			return
		}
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
	p.applied.raise(beat.Applied)
	h.metadata.settled.raise(beat.Settled)
	if beat.Applied+catchUpSlack >= h.metadata.applied() && beat.Applied >= p.missed.get() {
		p.lagging.Store(false)
	}
	if beat.Grants && !h.leases.fresh() {
		p.beatNow.pull()
	}
	h.env.progress.Raise()
	return heartbeatReply{Term: h.group.Status().Term, Lease: h.leases.grant(p)}, nil
}
