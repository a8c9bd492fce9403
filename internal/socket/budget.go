package socket

import (
	"github.com/warrenmq/warren/internal/broker"
)

// minBudgetBytes is a connection's budget if twice the largest message is less.
const minBudgetBytes = 256 << 20

// Budget bounds what a connection holds before it can hand it on: unfinished bodies and open transactions.
type Budget struct{ used, limit int64 }

// Take fails if the bytes do not fit.
func (b *Budget) Take(size int64) error {
	if b.used+size > b.limit {
		return broker.Errorf(broker.Invalid, "unfinished messages and transactions on this connection exceed %d bytes", b.limit)
	}
	b.used += size
	return nil
}

// GiveBack undoes Take.
func (b *Budget) GiveBack(size int64) { b.used -= size }
