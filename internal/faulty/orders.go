// Package faulty is a disk and a wall clock that fail on a test's orders. Only
// the binary that tests/campaign builds has it, in place of the real ones.
package faulty

import (
	"encoding/json"
	"os"
	"sync"
	"sync/atomic"
	"time"
)

// OrdersVariable names the file that a process takes its Orders from.
const OrdersVariable = "FAULTY_ORDERS"

const pollInterval = 20 * time.Millisecond

// Orders are the faults in force. They outlast a restart.
type Orders struct {
	DataDir string
	Seed    uint64

	// SyncTime is the longest that a sync takes.
	SyncTime time.Duration
	// SyncsHang holds every sync, and WritesHang every other change too.
	SyncsHang, WritesHang bool
	// Full leaves no more room than is in use, and Failing fails one write or sync in ten.
	Full, Failing bool
	Failure       Failure
	// CutAt is when the power fails. The process then leaves what survives in DataDir + CutSuffix, and exits.
	CutAt time.Time

	ClockOffset time.Duration
	// Bug names the one to act out, of those that a test has planted in the source.
	Bug string
}

// Failure is a single failed call: the one with this number, among those for the paths under a directory. Zero is none.
type Failure struct {
	Under string
	Call  int64
}

// Fails reports whether any call may fail.
func (o Orders) Fails() bool { return o.Full || o.Failing || o.Failure.Call > 0 }

// Planted reports whether a bug is to be acted out.
func Planted(bug string) bool { return orders().Bug == bug }

// Give has the process that watches a file follow the orders, within pollInterval.
func (o Orders) Give(path string) error {
	text, err := json.Marshal(o)
	if err == nil {
		err = os.WriteFile(path+".new", text, 0o600)
	}
	if err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}

var watched = sync.OnceValue(func() *atomic.Pointer[Orders] {
	latest, path := new(atomic.Pointer[Orders]), os.Getenv(OrdersVariable)
	if path == "" {
		latest.Store(new(Orders))
		return latest
	}
	read := func() {
		text, err := os.ReadFile(path)
		must(err)
		next := new(Orders)
		must(json.Unmarshal(text, next))
		latest.Store(next)
	}
	read()
	go func() {
		for range time.Tick(pollInterval) {
			read()
		}
	}()
	return latest
})

func orders() *Orders { return watched().Load() }

// must ends the process, and so fails the test, if a fault cannot be carried out.
func must(err error) {
	if err != nil {
		panic(err)
	}
}
