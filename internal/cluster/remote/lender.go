package remote

import (
	"context"
	"sync"

	"github.com/warrenmq/warren/internal/body"
	"github.com/warrenmq/warren/internal/bodytransfer"
	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/internal/mesh"
	"github.com/warrenmq/warren/internal/queue"
	"github.com/warrenmq/warren/segment"
)

// lender is the server's end of one link's large bodies. It pulls those that are to be published, and lends those that are delivered.
type lender struct {
	bodies *bodytransfer.Service
	peer   mesh.Caller

	mu    sync.Mutex
	loans map[uint64]bool
}

func newLender(bodies *bodytransfer.Service, peer mesh.Caller) *lender {
	return &lender{bodies: bodies, peer: peer, loans: map[uint64]bool{}}
}

// stage answers once a body is durable here. The store keeps it for long enough for its publish to follow.
func (l *lender) stage(_ string, request []byte) ([]byte, error) {
	reference := body.ReadReference(&field.Reader{Rest: request})
	incoming, err := l.bodies.Obtain(context.Background(), l.peer, bodytransfer.Address{Reference: reference})
	incoming.Release()
	return nil, err
}

// attach gives a filed batch the body that has been staged for it.
func (l *lender) attach(batch *segment.Batch) error {
	if !batch.Filed() {
		return nil
	}
	incoming := l.bodies.Find(batch.Large().Reference)
	if incoming == nil {
		return bodytransfer.ErrUnavailable
	}
	batch.Attach(incoming)
	return nil
}

// lend returns where the client's node can pull a delivery's body, or nil if that is not large.
func (l *lender) lend(log segment.LogID, d *queue.Delivery) *bodytransfer.Address {
	if d.Large == nil {
		return nil
	}
	loan := l.bodies.Lend(d.Large)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.loans[loan] = true
	return &bodytransfer.Address{Reference: d.Large.Reference, Loan: loan, Log: log, Message: d.ID}
}

func (l *lender) takeBack(request mesh.Request) error {
	r := field.Reader{Rest: request.Body}
	loan := r.Number()
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.loans[loan] {
		delete(l.loans, loan)
		l.bodies.EndLoan(loan)
	}
	return r.Err()
}

// takeBackAll follows the end of the link.
func (l *lender) takeBackAll() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for loan := range l.loans {
		l.bodies.EndLoan(loan)
	}
	clear(l.loans)
}
