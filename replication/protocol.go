package replication

import (
	"errors"
	"sync"
	"time"

	"github.com/warrenmq/warren/internal/bodytransfer"
	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/internal/mesh"
	"github.com/warrenmq/warren/replication/raftcore"
	"github.com/warrenmq/warren/segment"
)

// The rare calls between replicas.
var (
	probeCall    = mesh.Procedure[forLog[probe], Status]{Name: "replica.probe", Lane: mesh.Replication}
	noticeCall   = mesh.Procedure[forLog[notice], mesh.None]{Name: "replica.notice", Lane: mesh.Replication}
	campaignCall = mesh.Procedure[forLog[nomination], Status]{Name: "replica.campaign", Lane: mesh.Replication}
	voteCall     = mesh.Procedure[forLog[voteRequest], raftcore.VoteResponse]{Name: "replica.vote", Lane: mesh.Replication}
	timelineCall = mesh.Procedure[forLog[mesh.None], leaderTimeline]{Name: "replica.timeline", Lane: mesh.Replication}
	commandCall  = mesh.Procedure[forLog[commandRequest], mesh.None]{Name: "replica.command", Lane: mesh.Replication}
)

// The frequent and the large calls. Each is a log's ID and then fields, which are read where they arrive.
var (
	appendCall  = mesh.Method{Name: "replica.append", Lane: mesh.Replication, Errors: []error{bodytransfer.ErrUnavailable}}
	installCall = mesh.Method{Name: "replica.install", Lane: mesh.CatchUp}
	fetchCall   = mesh.Method{Name: "replica.fetch", Lane: mesh.CatchUp}
)

// forLog addresses a request to one of a node's replicas.
type forLog[T any] struct {
	Log     segment.LogID
	Request T
}

const (
	// callTimeout bounds a call that waits for no disk.
	callTimeout = time.Second
	// voteTimeout allows for a voter that has to open its log first.
	voteTimeout   = 3 * time.Second
	retryInterval = 100 * time.Millisecond
	// maxBatchEntries is how many entries Raft takes at once, and sends in one append.
	maxBatchEntries = 256
)

var (
	errNoReplica        = errors.New("the node has no such replica")
	errWrongIncarnation = errors.New("the replica is not the incarnation that was called")
)

// sendBuffers hold entries or bodies between the files and the link.
var sendBuffers = sync.Pool{New: func() any { return new([]byte) }}

func readLogID(r *field.Reader) (id segment.LogID) {
	copy(id[:], r.Bytes())
	return id
}

// leaderHeader opens an append or an install.
type leaderHeader struct {
	// leader and follower are incarnations.
	leader, follower string
	term             uint64
}

func (h leaderHeader) appendTo(dst []byte) []byte {
	dst = field.AppendBytes(dst, h.leader, h.follower)
	return field.AppendNumbers(dst, h.term)
}

func readLeaderHeader(r *field.Reader) leaderHeader {
	return leaderHeader{leader: r.Text(), follower: r.Text(), term: r.Number()}
}

// appendRequest is an append as a follower reads it.
type appendRequest struct {
	leaderHeader
	prevIndex, prevTerm, commit uint64
	// continues says that another append follows at once, so this one's answer need not wait for the disk.
	continues bool
	entries   []segment.Record
}

func (a *appendRequest) lastIndex() uint64 { return a.prevIndex + uint64(len(a.entries)) }

func appendEntry(dst []byte, r *segment.Record) []byte {
	dst = field.AppendNumbers(dst, uint64(r.Kind), uint64(r.Flags), uint64(r.Count), r.Term, uint64(r.Time), uint64(r.First))
	return field.AppendBytes(dst, r.Payload)
}

// readAppend returns a request whose payloads alias the input.
func readAppend(r *field.Reader) (appendRequest, error) {
	a := appendRequest{leaderHeader: readLeaderHeader(r), prevIndex: r.Number(), prevTerm: r.Number(), commit: r.Number(), continues: r.Flag()}
	for r.More() {
		entry := segment.Record{
			Kind: segment.Kind(r.Number()), Flags: segment.Flags(r.Number()), Count: uint32(r.Number()), Term: r.Number(),
			Time: int64(r.Number()), First: segment.MessageID(r.Number()), Payload: r.Bytes(), Index: a.lastIndex() + 1,
		}
		if !entry.Kind.IsEntry() || len(entry.Payload) > segment.MaxPayloadBytes || entry.Term == 0 || len(a.entries) == maxBatchEntries {
			return a, field.ErrMalformed
		}
		if entry.Flags&segment.FlagFiled != 0 && r.More() {
			return a, field.ErrMalformed
		}
		a.entries = append(a.entries, entry)
	}
	return a, r.Err()
}

// installRequest has a committed checkpoint for a follower to go on from.
type installRequest struct {
	leaderHeader
	lastIndex, lastTerm uint64
	// replacing says that the follower's node had a copy with a vote, and lost it.
	replacing  bool
	checkpoint []byte
}

func (i *installRequest) appendTo(dst []byte) []byte {
	dst = i.leaderHeader.appendTo(dst)
	dst = field.AppendNumbers(dst, i.lastIndex, i.lastTerm, field.Flag(i.replacing))
	return append(dst, i.checkpoint...)
}

func readInstall(r *field.Reader) (installRequest, error) {
	i := installRequest{leaderHeader: readLeaderHeader(r), lastIndex: r.Number(), lastTerm: r.Number(), replacing: r.Flag()}
	i.checkpoint = r.Rest
	return i, r.Err()
}

func encodeResponse(response raftcore.AppendResponse) []byte {
	return field.AppendNumbers(nil, response.Term, response.LastIndex, field.Flag(response.Accepted))
}

func decodeResponse(raw []byte) (raftcore.AppendResponse, error) {
	r := field.Reader{Rest: raw}
	response := raftcore.AppendResponse{Term: r.Number(), LastIndex: r.Number(), Accepted: r.Flag()}
	return response, r.Err()
}
