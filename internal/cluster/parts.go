package cluster

import (
	"context"
	"time"

	"github.com/warrenmq/warren/internal/bodytransfer"
	"github.com/warrenmq/warren/internal/cluster/consensus"
	"github.com/warrenmq/warren/internal/cluster/placement"
	"github.com/warrenmq/warren/internal/cluster/remote"
	"github.com/warrenmq/warren/internal/cluster/rollback"
	"github.com/warrenmq/warren/internal/mesh"
	"github.com/warrenmq/warren/internal/meta"
	"github.com/warrenmq/warren/replication"
	"github.com/warrenmq/warren/segment"
)

// parts is what a node is made of. This file only wires them together, from the bottom up, and starts and stops them.
type parts struct {
	mux mesh.Mux
	// nodesChanged is pulled when some node's contact, or the list of members, has changed.
	nodesChanged trigger

	metadata   *metadata
	table      *peerTable
	group      *consensus.Group
	leases     *leases
	forks      *forkFinder
	heartbeats *heartbeats
	bodies     *bodytransfer.Service
	remote     *remote.Links
	peers      *mesh.Peers
	quorum     *quorum
	leader     *leader
	proposer   *proposer
	logs       *placement.Logs
	janitor    *janitor
	admin      *Admin
	observer   *Observer
	links      *Links
	connector  *connector
}

func assemble(n *Node, state *meta.Store) (*parts, error) {
	p := &parts{nodesChanged: newTrigger(), table: newPeerTable()}
	p.assembleConsensus(n, state)
	p.assembleLinks(n)
	p.assembleChanges(n)
	if err := p.assembleLogs(n, n.logs.Disk()); err != nil {
		return nil, err
	}
	p.assembleServices(n)
	return p, nil
}

func (p *parts) assembleConsensus(n *Node, state *meta.Store) {
	e := n.env
	p.metadata = newMetadata(e, state, n.store.Identity().ID, p.nodesChanged.pull)
	n.greeter.level = p.metadata.level
	p.forks = &forkFinder{env: e, store: n.store, metadata: p.metadata, peers: p.table}
	p.group = consensus.New(consensus.Options{
		Store: n.store, Machine: p.metadata, Network: p.table, Mux: &p.mux, Pace: e.pace(), Tick: e.tick, Logger: e.logger,
		Admit:     p.forks.admit,
		OnElected: func() { p.leases.inherit(p.peers.MayBeRunning) },
		OnChange: func() {
			p.table.beatAll()
			e.progress.Raise()
		},
	})
	p.forks.group = p.group
	timelineCall.Handle(&p.mux, p.forks.answerTimeline)
	p.leases = &leases{env: e, metadata: p.metadata, group: p.group, peers: p.table, granted: map[string]time.Time{}}
}

func (p *parts) assembleLinks(n *Node) {
	e := n.env
	p.heartbeats = &heartbeats{
		env: e, boot: n.greeter.self().Boot, metadata: p.metadata, group: p.group, peers: p.table, leases: p.leases, broker: &n.broker,
		forks: p.forks, ages: n.ages,
	}
	heartbeatCall.Handle(&p.mux, p.heartbeats.answer)
	p.bodies = bodytransfer.New(n.logs.Disk(), &p.mux)
	p.remote = remote.NewLinks(metadataView{p, e}, p.bodies, 2*e.patience())
	p.peers = mesh.NewPeers(mesh.PeersOptions{
		Self: p.metadata.self, Mux: &p.mux, Services: []mesh.Service{p.heartbeats.attach, p.remote.Attach},
		SuspectAfter: e.suspectAfter(), DownAfter: e.tick, Logger: e.logger,
		OnHangUp: p.leases.end,
		OnChange: func() {
			p.group.PeersChanged()
			p.nodesChanged.pull()
			e.progress.Raise()
		},
	})
	p.quorum = &quorum{
		metadata: p.metadata, group: p.group, peers: p.peers,
		pauseMinority: n.options.PauseMinority, pauseIfAllDown: n.options.PauseIfAllDown, ignorePartitions: n.options.IgnorePartitions,
	}
}

func (p *parts) assembleChanges(n *Node) {
	e := n.env
	pushes := &pusher{env: e, metadata: p.metadata, peers: p.table, leases: p.leases, admit: p.forks.admit, propose: p.group.Propose}
	pushCall.Handle(&p.mux, pushes.take)
	p.leader = &leader{
		metadata: p.metadata, group: p.group, peers: p.table, leases: p.leases,
		batcher: &batcher{env: e, commit: pushes.commit, publish: pushes.publish},
	}
	leadCall.Handle(&p.mux, func(_ string, r request) (outcome, error) { return p.leader.handle(&r), nil })
	p.proposer = &proposer{
		env: e, boot: p.heartbeats.boot, metadata: p.metadata, group: p.group, peers: p.peers, quorum: p.quorum, leases: p.leases, leader: p.leader,
	}
}

func (p *parts) assembleLogs(n *Node, disk *segment.Store) (err error) {
	e := n.env
	p.logs, err = placement.Open(placement.Options{
		Metadata: metadataView{p, e}, Peers: p.peers, Links: p.remote, Running: e.running, Patience: e.patience(),
		Replication: replication.Options{
			Store: disk, Mux: &p.mux, Bodies: p.bodies, Logger: e.logger, SyncRate: n.options.SyncRate, StallTime: max(e.tick/2, time.Second),
		},
	})
	return err
}

func (p *parts) assembleServices(n *Node) {
	e := n.env
	own := &ownRecord{greeter: n.greeter, store: n.store, metadata: p.metadata, proposer: p.proposer}
	setTypeCall.Handle(&p.mux, func(_ string, ram bool) (mesh.None, error) { return mesh.None{}, own.setType(ram) })
	usageCall.Handle(&p.mux, n.ownUsage)
	merges := &merger{
		env: e, store: n.store, metadata: p.metadata, group: p.group, peers: p.table, leases: p.leases,
		forks: p.forks, proposer: p.proposer, logs: n.logs, broker: &n.broker,
	}
	snapshotCall.Handle(&p.mux, merges.answerSnapshot)
	p.janitor = &janitor{
		env: e, store: n.store, metadata: p.metadata, group: p.group, peers: p.peers, leases: p.leases, leader: p.leader, own: own, merger: merges,
	}
	p.admin = &Admin{
		env: e, name: n.options.Name, metadata: p.metadata, group: p.group, quorum: p.quorum, leases: p.leases,
		heartbeats: p.heartbeats, peers: p.table, proposer: p.proposer, own: own,
		replicas: &ReplicaAdmin{env: e, metadata: p.metadata, peers: p.peers, proposer: p.proposer, logs: p.logs},
	}
	p.observer = &Observer{metadata: p.metadata, peers: p.peers, logs: p.logs}
	p.observer.register(&p.mux)
	p.links = &Links{metadata: p.metadata, quorum: p.quorum, peers: p.table, heartbeats: p.heartbeats}
	p.connector = &connector{
		env: e, greeter: n.greeter, store: n.store, metadata: p.metadata, group: p.group, peers: p.peers, admit: p.admin.admit,
		reunion: &reunion{ages: n.ages, store: n.store, replicas: p.logs.Replicas, logs: n.logs, handled: map[rollback.Mark]bool{}},
	}
}

// start is called once the node has a cluster.
func (p *parts) start(e *env, joinList []string) error {
	if err := p.group.Start(); err != nil {
		return err
	}
	e.background.Go(p.connector.dialMembers)
	e.background.Go(func() { p.connector.searchMembers(joinList) })
	e.background.Go(p.janitor.run)
	// This visits every durable log, so it has a goroutine of its own.
	e.background.Go(func() {
		for {
			select {
			case <-e.running.Done():
				return
			case <-p.nodesChanged:
				p.logs.NodesChanged()
			}
		}
	})
	return nil
}

// close hands the node's queues over, and ends its links. The others then elect a leader for the metadata at once.
func (p *parts) close(e *env) error {
	ctx, cancel := context.WithTimeout(e.running, handOverTime)
	defer cancel()
	p.logs.Replicas.HandOver(ctx)
	// A leader that has removed itself must also leave Raft's configuration, or the rest may lack a majority.
	p.leader.membership.Lock()
	p.group.Close() // It stops leading before the others see it hang up.
	e.stop()
	p.leader.membership.Unlock()
	return p.logs.Replicas.Close()
}

// metadataView is what the packages below need to know. It implements placement.Metadata and remote.Metadata.
type metadataView struct {
	parts *parts
	env   *env
}

func (v metadataView) Members() []*meta.Node { return v.parts.metadata.members() }
func (v metadataView) Fresh() bool           { return v.parts.leases.fresh() }
func (v metadataView) Barrier() error        { return v.parts.proposer.barrier() }
func (v metadataView) HasLeft() bool         { return v.env.member.Err() != nil }

func (v metadataView) Propose(changes []meta.Change, look func()) error {
	return v.parts.proposer.propose(changes, look)
}

func (v metadataView) HasDurableLog(log segment.LogID) bool { return v.parts.logs.Get(log) != nil }
