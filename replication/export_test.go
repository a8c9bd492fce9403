package replication

import (
	"context"

	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/replication/raftcore"
	"github.com/warrenmq/warren/segment"
)

// The names of the calls that tests tell apart.
var (
	CallVote    = voteCall.Name
	CallAppend  = appendCall.Name
	CallInstall = installCall.Name
	CallFetch   = fetchCall.Name
	// NeverResent are lost only with their link, which the replicas then hear of.
	NeverResent = []string{probeCall.Name, noticeCall.Name, campaignCall.Name}
	AllCalls    = append([]string{CallVote, CallAppend, CallInstall, CallFetch, commandCall.Name}, NeverResent...)
)

// The codecs that are fuzzed.
var (
	PackBlock        = packBlock
	UnpackBlock      = unpackBlock
	EncodeMembership = Membership.encode
)

// Awake reports whether Raft runs for a log.
func (m *Manager) Awake(id segment.LogID) bool { return m.replica(id).core.view().awake }

// Floor is the index below which a replica has no entries.
func (m *Manager) Floor(id segment.LogID) uint64 {
	return m.replica(id).core.view().state.position().floor
}

// AskForVote asks this node's replica for its vote.
func (m *Manager) AskForVote(id segment.LogID, voter, candidate Member, term, last, lastTerm uint64) (granted bool, err error) {
	request := voteRequest{candidate, voter.Incarnation, raftcore.VoteRequest{Term: term, LastIndex: last, LastTerm: lastTerm}}
	response, err := voteCall.Call(context.Background(), m.peers.loopback, forLog[voteRequest]{id, request})
	return response.Granted, err
}

// Stand has this node's replica campaign, whether or not FindLeader would.
func (m *Manager) Stand(id segment.LogID, term uint64) (Status, error) {
	return m.replica(id).campaign(nomination{term, term})
}

// SendEntries makes the leader's append of exactly the entries after previous and up to last, and has a follower handle it.
func (m *Manager) SendEntries(id segment.LogID, to string, previous, last uint64, handle func(from, kind string, request []byte) ([]byte, error)) (err error) {
	l := m.replica(id).core.leader.Load()
	self, _ := l.state.Membership().Find(m.peers.self)
	follower, _ := l.state.Membership().Find(to)
	previousTerm, _ := l.state.termAt(previous)
	request := leaderHeader{self.Incarnation, follower.Incarnation, l.term}.appendTo(field.AppendBytes(nil, id[:]))
	request = field.AppendNumbers(request, previous, previousTerm, previous, field.Flag(false))
	if previous < last {
		_, err = l.state.read(previous+1, cursor{}, func(r *segment.Record) bool {
			request = appendEntry(request, r)
			return r.Index < last
		})
	}
	if err == nil {
		_, err = handle(m.peers.self, CallAppend, request)
	}
	return err
}
