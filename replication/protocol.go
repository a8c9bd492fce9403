package replication

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/segment"
)

// A call is its kind, a log, and then JSON or, for the frequent and the large ones, fields.
const (
	callProbe = iota + 1
	callNotice
	callStand
	callVote
	callAppend
	callInstall
	callFetch
	callCommand
)

// callTimeout bounds a call that waits for no disk.
const callTimeout = time.Second

var (
	errNoReplica = errors.New("the node has no such replica")
	errStranger  = errors.New("the replica is not the incarnation that was called")
)

// Handle answers another node's call. The request lasts until it returns.
func (h *Host) Handle(from string, request []byte) ([]byte, error) {
	d := &field.Reader{Rest: request}
	kind := d.Number()
	var id segment.LogID
	if copy(id[:], d.Bytes()); d.Err() != nil {
		return nil, d.Err()
	}
	r := h.replica(id)
	switch {
	case kind == callNotice:
		return answer(d, func(n notice) (bool, error) {
			n.Log = id
			h.takeNotice(from, r, n)
			return true, nil
		})
	case kind == callProbe && r == nil:
		return json.Marshal(Standing{LeaderEpoch: h.LeaderEpoch(id)})
	case r == nil:
		return nil, errNoReplica
	}
	switch kind {
	case callProbe:
		return answer(d, func(p probe) (Standing, error) { return r.takeProbe(from, p) })
	case callStand:
		return answer(d, r.stand)
	case callVote:
		return answer(d, r.takeBallot)
	case callCommand:
		return answer(d, r.obey)
	case callAppend:
		return r.takeAppend(from, d)
	case callInstall:
		return r.takeCheckpoint(from, d)
	case callFetch:
		return r.export(d)
	}
	return nil, fmt.Errorf("unexpected call %d", kind)
}

func answer[Request, Response any](d *field.Reader, handle func(Request) (Response, error)) ([]byte, error) {
	var request Request
	if err := json.Unmarshal(d.Rest, &request); err != nil {
		return nil, err
	}
	response, err := handle(request)
	if err != nil {
		return nil, err
	}
	return json.Marshal(response)
}

// send calls a node, which may be this one.
func (h *Host) send(ctx context.Context, node string, kind uint64, id segment.LogID, encode func([]byte) []byte) ([]byte, error) {
	whole := func(dst []byte) []byte { return encode(field.AppendBytes(field.AppendNumbers(dst, kind), id[:])) }
	if node != h.self {
		return h.Network.Call(ctx, node, kind == callFetch || kind == callInstall, whole)
	}
	type outcome struct {
		reply []byte
		err   error
	}
	done := make(chan outcome, 1)
	request := whole(nil) // What encode reads is the caller's again once ctx ends.
	go func() {
		reply, err := h.Handle(node, request)
		done <- outcome{reply, err}
	}()
	select {
	case o := <-done:
		return o.reply, o.err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func call[Response, Request any](ctx context.Context, h *Host, node string, kind uint64, id segment.LogID, request Request, timeout time.Duration) (response Response, err error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	encoded, err := json.Marshal(request)
	if err != nil {
		return response, err
	}
	reply, err := h.send(ctx, node, kind, id, func(dst []byte) []byte { return append(dst, encoded...) })
	if err == nil {
		err = json.Unmarshal(reply, &response)
	}
	return response, err
}

// envelope opens an append or a checkpoint.
type envelope struct {
	// leader and follower are incarnations.
	leader, follower string
	term             uint64
}

func (e envelope) appendTo(dst []byte) []byte {
	return field.AppendNumbers(field.AppendBytes(dst, e.leader, e.follower), e.term)
}

func readEnvelope(d *field.Reader) envelope { return envelope{d.Text(), d.Text(), d.Number()} }

// verdict answers either. If it refuses, last is where the leader should try next.
type verdict struct {
	term, last uint64
	accepted   bool
}

func (v verdict) encode() []byte {
	return field.AppendNumbers(nil, v.term, v.last, field.Flag(v.accepted))
}

func decodeVerdict(raw []byte) (verdict, error) {
	d := field.Reader{Rest: raw}
	return verdict{d.Number(), d.Number(), d.Flag()}, d.Err()
}

func appendEntry(dst []byte, r *segment.Record) []byte {
	dst = field.AppendNumbers(dst, uint64(r.Kind), uint64(r.Flags), uint64(r.Count), r.Term, uint64(r.Time), uint64(r.First))
	return field.AppendBytes(dst, r.Payload)
}

// readEntries returns the entries that follow an index. Their payloads alias the input.
func readEntries(d *field.Reader, previous uint64) (entries []segment.Record, err error) {
	for d.More() && len(entries) < maxProposals {
		previous++
		r := segment.Record{
			Kind: segment.Kind(d.Number()), Flags: segment.Flags(d.Number()), Count: uint32(d.Number()), Term: d.Number(),
			Time: int64(d.Number()), First: segment.MessageID(d.Number()), Payload: d.Bytes(), Index: previous,
		}
		if !r.Kind.IsEntry() || len(r.Payload) > segment.MaxPayloadBytes || r.Term == 0 {
			return nil, field.ErrMalformed
		}
		entries = append(entries, r)
	}
	if d.More() {
		return nil, field.ErrMalformed
	}
	return entries, d.Err()
}
