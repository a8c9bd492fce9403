package replication

import (
	"context"

	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/segment"
)

// The kinds of call that tests tell apart. Each is its request's first byte.
const (
	CallVote    = callVote
	CallAppend  = callAppend
	CallInstall = callInstall
	CallFetch   = callFetch
)

// The codecs that are fuzzed.
var (
	SealParcel       = sealParcel
	OpenParcel       = openParcel
	EncodeMembership = Membership.encode
)

// Awake reports whether the library runs for a log.
func (h *Host) Awake(id segment.LogID) bool {
	_, awake := h.replica(id).activity()
	return awake
}

// Floor is the index below which a replica has no entries.
func (h *Host) Floor(id segment.LogID) uint64 { return h.replica(id).currentLedger().position().floor }

// AskForVote puts a ballot to this node's replica.
func (h *Host) AskForVote(id segment.LogID, voter, candidate Member, term, last, lastTerm uint64) (granted bool, err error) {
	asked := ballot{candidate, voter.Incarnation, term, last, lastTerm}
	answer, err := call[verdictOnBallot](context.Background(), h, h.self, callVote, id, asked, never)
	return answer.Granted, err
}

// Stand has this node's replica campaign, whether or not Seek would.
func (h *Host) Stand(id segment.LogID, term uint64) (Standing, error) {
	return h.replica(id).stand(nomination{term, term})
}

// SendEntries makes the leader's append of exactly the entries after previous and up to last, for a follower's Handle.
func (h *Host) SendEntries(id segment.LogID, to string, previous, last uint64, handle func(string, []byte) ([]byte, error)) (err error) {
	lead := h.replica(id).leadership()
	self, _ := lead.ledger.Membership().Find(h.self)
	follower, _ := lead.ledger.Membership().Find(to)
	previousTerm, _ := lead.ledger.termAt(previous)
	request := field.AppendBytes(field.AppendNumbers(nil, callAppend), id[:])
	request = field.AppendNumbers(envelope{self.Incarnation, follower.Incarnation, lead.term}.appendTo(request), previous, previousTerm, previous)
	if previous < last {
		_, err = lead.ledger.read(previous+1, cursor{}, func(r *segment.Record) bool {
			request = appendEntry(request, r)
			return r.Index < last
		})
	}
	if err == nil {
		_, err = handle(h.self, request)
	}
	return err
}
