package bodytransfer

import (
	"context"

	"github.com/warrenmq/warren/internal/body"
	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/internal/mesh"
)

// Obtain returns a hold on a durable incoming body, to which logs can link. It pulls that from a node unless this one has it already.
func (s *Service) Obtain(ctx context.Context, from mesh.Caller, at Address) (*body.Body, error) {
	if !at.Valid() || !at.HasFile() {
		return nil, field.ErrMalformed
	}
	source := &peer{service: s, ctx: ctx, node: from, at: at}
	return s.disk.Bodies().Obtain(ctx, at.Reference, source.copyTo)
}

// Receive returns a hold on a verified body for a consumer. Once it has returned, the body no longer depends on
// the other node, so a delivery that has begun can be finished. OnDone is called when that node's is not needed any more.
//
// Only if this node can store nothing is the body left there, so that consumers can still drain a full disk.
func (s *Service) Receive(ctx context.Context, from mesh.Caller, at Address, onDone func()) (*body.Body, error) {
	if own := s.verifiedFile(&at); own != nil {
		onDone()
		return own, nil
	}
	source := &peer{service: s, ctx: ctx, node: from, at: at, onClose: onDone}
	spool := s.disk.Bodies().NewSpool(at.Size)
	if err := source.copyTo(spool); err != nil {
		spool.Abandon()
		onDone()
		return nil, err
	}
	received := spool.Finish()
	if stored := received.Err() == nil; !stored {
		return body.New(body.Reference{Size: at.Size}, source), nil
	}
	onDone()
	return received, nil
}

// verifiedFile returns this node's own copy of a body, if it has an intact one.
func (s *Service) verifiedFile(at *Address) *body.Body {
	if !at.HasFile() {
		return nil
	}
	own, err := s.disk.OpenBody(at.Log, at.Message, at.Reference)
	if err != nil {
		return nil
	}
	if s.disk.Bodies().Verify(own) != nil {
		own.Release()
		return nil
	}
	return own
}

// peer is a body on another node, and implements body.Source.
type peer struct {
	service *Service
	ctx     context.Context
	node    mesh.Caller
	at      Address
	onClose func()
}

func (p *peer) Piece(number, size int, _ *body.Buffer) ([]byte, error) {
	ctx, cancel := context.WithTimeout(p.ctx, pullTimeout)
	defer cancel()
	select {
	case p.service.pulls <- struct{}{}:
		defer func() { <-p.service.pulls }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	piece, err := p.node.Call(ctx, pieceCall, func(dst []byte) []byte {
		return field.AppendNumbers(p.at.AppendTo(dst), uint64(number))
	})
	if err != nil {
		return nil, err
	}
	if len(piece) != size {
		return nil, field.ErrMalformed
	}
	return piece, nil
}

func (p *peer) Close() { p.onClose() }

type pulled struct {
	piece []byte
	err   error
}

// copyTo keeps a few pieces on the network while it writes the one before. It stops early if the writer fails.
func (p *peer) copyTo(w *body.Writer) error {
	p.service.copying.Add(1)
	defer p.service.copying.Add(-1)
	var ahead []chan pulled
	for next, count := 0, p.at.Pieces(); (next < count || len(ahead) > 0) && w.Err() == nil; {
		for ; next < count && len(ahead) < p.service.window(); next++ {
			ahead = append(ahead, p.start(next))
		}
		oldest := <-ahead[0]
		ahead = ahead[1:]
		if oldest.err != nil {
			return oldest.err
		}
		w.Add(oldest.piece)
	}
	return nil
}

func (p *peer) start(number int) chan pulled {
	done := make(chan pulled, 1)
	go func() {
		piece, err := p.Piece(number, p.at.PieceSize(number), nil)
		done <- pulled{piece, err}
	}()
	return done
}

// window is how many pieces of one body to ask for. It shrinks while many bodies move, as each
// piece that has come takes memory until its turn.
func (s *Service) window() int { return max(1, min(piecesAhead, maxPulls/int(s.copying.Load()))) }
