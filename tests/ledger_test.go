package tests

import (
	"fmt"
	"slices"
	"sync"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
)

// ledger records what one queue's publisher and consumer saw over many runs of
// the broker. Messages are numbered in the order they were published.
type ledger struct {
	t     *testing.T
	queue string

	mu        sync.Mutex
	published uint64
	confirmed []uint64
	delivered map[uint64]bool
	// Order holds within one run; a restart may go back to what was not settled.
	nextInRun uint64
	nextFresh uint64
}

func (l *ledger) nextNumber() uint64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.published++
	return l.published - 1
}

func (l *ledger) confirm(number uint64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.confirmed = append(l.confirmed, number)
}

func (l *ledger) confirmedCount() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.confirmed)
}

func (l *ledger) beginRun() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.nextInRun = 0
}

// deliver records a delivery, and reports whether it was a right one.
func (l *ledger) deliver(d amqp.Delivery) bool {
	number, intact := numberOf(d.Body)
	l.mu.Lock()
	defer l.mu.Unlock()
	var fault string
	switch repeat := l.delivered[number]; {
	case !intact || number >= l.published:
		fault = "is damaged"
	case number < l.nextInRun:
		fault = fmt.Sprintf("came after message %d", l.nextInRun-1)
	case !repeat && number < l.nextFresh:
		fault = fmt.Sprintf("first came after message %d of an earlier run", l.nextFresh-1)
	case repeat && !d.Redelivered:
		fault = "came again, not flagged redelivered"
	default:
		l.delivered[number] = true
		l.nextInRun, l.nextFresh = number+1, max(l.nextFresh, number+1)
		return true
	}
	l.t.Errorf("queue %s: message %d %s", l.queue, number, fault)
	return false
}

// lost returns the messages that were confirmed and never delivered.
func (l *ledger) lost() []uint64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(l.confirmed), func(number uint64) bool { return l.delivered[number] })
}
