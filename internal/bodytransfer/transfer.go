// Package bodytransfer moves large bodies between nodes, a piece at a time.
//
// A publish, an entry or a delivery names its body by an [Address], and the node that needs
// the bytes pulls them on a lane of their own. So the receiver sets the pace, no other call
// waits behind a body, and each node has only a few pieces on the network at once.
package bodytransfer

import (
	"bytes"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/warrenmq/warren/internal/body"
	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/internal/mesh"
	"github.com/warrenmq/warren/segment"
)

const (
	// maxPulls bounds the pieces that a node has asked for, and piecesAhead those of one body.
	maxPulls    = 8
	piecesAhead = 4
	pullTimeout = time.Minute
)

// ErrUnavailable reports that a node no longer has a body, or cannot read it.
var ErrUnavailable = errors.New("the node does not have the message's body")

// pieceCall has an address and a piece's number. The reply is the piece, which its sender has verified.
var pieceCall = mesh.Method{Name: "body.piece", Lane: mesh.Bodies, Errors: []error{ErrUnavailable}}

// Address says where a node has a body.
type Address struct {
	body.Reference
	// Loan, unless it is zero, is what Lend returned there.
	Loan uint64
	// Log and Message name a link to its file, if it has one. That may be on any holder of the log.
	Log     segment.LogID
	Message segment.MessageID
}

// AppendTo encodes the address.
func (a *Address) AppendTo(dst []byte) []byte {
	dst = field.AppendBytes(a.Reference.AppendTo(dst), a.Log[:])
	return field.AppendNumbers(dst, a.Loan, uint64(a.Message))
}

// ReadAddress reads what AppendTo wrote. The caller checks that it is valid.
func ReadAddress(r *field.Reader) (a Address) {
	a.Reference = body.ReadReference(r)
	copy(a.Log[:], r.Bytes())
	a.Loan, a.Message = r.Number(), segment.MessageID(r.Number())
	return a
}

// Service is one node's end of all its transfers. It is safe for concurrent use.
type Service struct {
	disk  *segment.Store
	pulls chan struct{}
	// copying counts the bodies that are being pulled.
	copying atomic.Int64

	mu       sync.Mutex
	loans    map[uint64]*body.Body
	lastLoan uint64
}

// New returns a service that answers the other nodes through a mux.
func New(disk *segment.Store, mux *mesh.Mux) *Service {
	s := &Service{disk: disk, pulls: make(chan struct{}, maxPulls), loans: map[uint64]*body.Body{}}
	mux.Handle(pieceCall, s.answer)
	return s
}

// Lend holds a body for another node to pull, until EndLoan.
func (s *Service) Lend(b *body.Body) (loan uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lastLoan++
	s.loans[s.lastLoan] = b.Hold()
	return s.lastLoan
}

// EndLoan lets go of a body.
func (s *Service) EndLoan(loan uint64) {
	s.mu.Lock()
	b := s.loans[loan]
	delete(s.loans, loan)
	s.mu.Unlock()
	b.Release()
}

// Find returns a hold on an incoming body that Obtain has fetched of late, or nil.
func (s *Service) Find(reference body.Reference) *body.Body { return s.disk.Bodies().Find(reference) }

// openFile returns a hold on this node's own file of a body, or nil.
func (s *Service) openFile(at *Address) *body.Body {
	if !at.HasFile() {
		return nil
	}
	if incoming := s.Find(at.Reference); incoming != nil {
		return incoming
	}
	linked, _ := s.disk.OpenBody(at.Log, at.Message, at.Reference) // Whatever the cause, it is not to be had here.
	return linked
}

func (s *Service) open(at *Address) *body.Body {
	if at.Loan == 0 {
		return s.openFile(at)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.loans[at.Loan].Hold()
}

func (s *Service) answer(_ string, request []byte) ([]byte, error) {
	r := field.Reader{Rest: request}
	at, number := ReadAddress(&r), r.Number()
	if r.Err() != nil || !at.Valid() {
		return nil, field.ErrMalformed
	}
	b := s.open(&at)
	if b == nil {
		return nil, ErrUnavailable
	}
	defer b.Release()
	if number >= uint64(b.Pieces()) {
		return nil, field.ErrMalformed
	}
	buffer := body.NewBuffer()
	defer buffer.Free()
	piece, err := b.Piece(int(number), buffer)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrUnavailable, err)
	}
	return bytes.Clone(piece), nil
}
