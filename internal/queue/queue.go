package queue

import (
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/warrenmq/warren/index"
	"github.com/warrenmq/warren/internal/stats"
	"github.com/warrenmq/warren/pager"
	"github.com/warrenmq/warren/replication"
	"github.com/warrenmq/warren/segment"
)

// Errors from a queue's calls.
var (
	ErrDeleted   = errors.New("the queue has been deleted")
	ErrClosed    = errors.New("the node is stopping")
	ErrInUse     = errors.New("in use")
	ErrNotEmpty  = errors.New("not empty")
	ErrExclusive = errors.New("in exclusive use")
	// ErrMoved reports that another node serves the queue now, or none does.
	ErrMoved = replication.ErrMoved

	errUncertain = errors.New("the answer to a resent batch was lost, and some of it may have been refused")
)

// Owner is the queue as the layer above knows it.
type Owner interface {
	// Label names the queue in logs.
	Label() string
	// Descriptor goes in each segment's header.
	Descriptor() []byte
}

// Spec identifies a queue.
type Spec struct {
	Class segment.Class
	ID    segment.LogID
	// Stored says that it has a directory from an earlier run.
	Stored bool
	// Clustered says that other nodes may have copies of the log. Follows says that they do, so it serves only when told to.
	Clustered, Follows bool
	Owner              Owner
	// Outlet is nil for a queue that is only opened offline.
	Outlet Outlet
}

// Queue is one queue. It is safe for concurrent use, and opens its log on first use.
type Queue struct {
	node *Node
	spec Spec
	// ending tells background work to stop without taking the lock.
	ending atomic.Bool
	// leader epoch is random, and zero while it is only a replica and once it has ended.
	leaderEpoch atomic.Uint64
	created     time.Time
	glances     glances

	mu     sync.Mutex
	config Config
	// ended is nil, ErrDeleted, ErrClosed or ErrMoved.
	ended error
	// following says that it takes its entries from another node, and makes none.
	following bool
	// surveyed is what the seal said of a stored queue that is not open yet.
	surveyed *Status
	expiry   *time.Timer
	expiryAt int64
	*opened
}

// opened is the part of a queue that exists once its log is open.
type opened struct {
	log     *segment.Log
	machine machine
	reader  *pager.Reader
	// progress is signalled after each turn.
	progress sync.Cond

	// ready is the live messages that no consumer holds.
	ready     index.Set
	unacked   int
	heldBytes int64
	lanes     map[segment.Lane]*lane
	consumers consumers
	turnState
	keeper         keeper
	forwarding     forwarding
	retries        retries
	promises       promises
	reminder       reminder
	scratch        []byte
	awaitingCommit bool
	pins           map[uint64]*pin
}

// New returns a queue. It does no I/O.
func (n *Node) New(spec Spec, config Config) *Queue {
	q := &Queue{node: n, spec: spec, config: config, created: time.Now()}
	q.setFollowing(spec.Follows)
	return q
}

func (q *Queue) warn(doing string, err error) {
	if err != nil && !errors.Is(err, segment.ErrFull) && !errors.Is(err, ErrMoved) && !errors.Is(err, errAwaitingCopy) {
		q.node.options.Logger.Warn(doing+" failed", "queue", q.spec.Owner.Label(), "error", err)
	}
}

// Configure changes the queue's behaviour, and applies it to the messages already there.
func (q *Queue) Configure(config Config) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if config == q.config {
		return
	}
	// One policy may change every queue, so those that it takes no message from stay closed.
	s := q.surveyed
	unaffected := s != nil && (s.Ready == 0 || config.InheritedTTL == q.config.InheritedTTL && !config.exceeded(uint64(s.Ready), s.ReadyBytes))
	q.config = config
	if unaffected || q.opened == nil && !q.spec.Stored || q.open() != nil {
		return
	}
	q.reader.Mode = config.Mode
	if config.Mode == pager.Lazy {
		q.reader.Rest()
	}
	for _, lane := range q.lanes {
		lane.head = head{}
	}
	if !config.DefaultLimit {
		q.retries.releaseAll(&q.ready)
	}
	q.touch()
	q.turn(time.Now().UnixMilli())
}

// Status is a queue's counts at one moment.
type Status struct {
	Ready, Unacked, Consumers int
	// Retrying counts messages past the default delivery limit, and Forwarding those that wait to be dead-lettered.
	Retrying, Forwarding int
	// These count bodies. ReadyBytes includes the messages that are retrying.
	ReadyBytes, UnackedBytes, ForwardingBytes int64
	// Appetite is about how many more its consumers of priority 0 and above would take now. Only Status sets it.
	Appetite int
}

// Queued counts the messages that consumers have yet to get.
func (s Status) Queued() int { return s.Ready + s.Retrying }

// Status returns the counts, with the messages at the head that are due to go already gone.
func (q *Queue) Status() (Status, error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	switch {
	case q.ended != nil:
		return Status{}, q.ended
	case q.following:
		return Status{}, ErrMoved
	case q.surveyed != nil:
		return *q.surveyed, nil
	case q.opened == nil && !q.spec.Stored:
		return Status{}, nil
	}
	if err := q.serve(); err != nil {
		return Status{}, err
	}
	if q.expiryAt != 0 && q.expiryAt <= time.Now().UnixMilli() {
		q.turn(time.Now().UnixMilli())
	}
	// A few turns are enough for one cold head. A long expiry is seen in progress.
	for waits := 0; q.trimming && q.ended == nil && waits < 4; waits++ {
		q.progress.Wait()
	}
	status := q.status()
	status.Appetite = q.credit(0)
	return status, nil
}

func (q *Queue) status() Status {
	promised, promisedBytes := q.promises.count(), q.promises.bytes
	return Status{
		Ready: max(0, int(q.ready.Len())-promised), ReadyBytes: max(0, q.readyBytes()-promisedBytes),
		Unacked: q.unacked + promised, UnackedBytes: q.heldBytes + promisedBytes,
		Forwarding: int(q.machine.doomedCount()), ForwardingBytes: q.machine.doomedBytes,
		Retrying: int(q.retries.waiting.Len()), Consumers: q.consumers.count,
	}
}

// queued counts the messages that are ready or retrying, and readyBytes their bodies.
func (q *Queue) queued() uint64 { return q.ready.Len() + q.retries.waiting.Len() }

func (q *Queue) readyBytes() int64 { return max(0, q.machine.bytes-q.heldBytes-q.dying.bytes()) }

func (q *Queue) count(exit stats.Exit, messages uint64) {
	if messages > 0 && q.spec.Outlet != nil {
		q.spec.Outlet.Count(exit, messages)
	}
}

// Purge durably drops the messages that are ready, retrying, or held up on their
// way to another queue, and returns how many there were.
func (q *Queue) Purge() (int, error) {
	q.AwaitForwarding()
	q.mu.Lock()
	defer q.mu.Unlock()
	if err := q.serve(); err != nil {
		return 0, err
	}
	q.retries.releaseAll(&q.ready)
	q.urgentTurn = 0
	heldUp := q.forwarding.outbox.heldUp()
	count := q.ready.Len() + heldUp.Len()
	if count == 0 {
		return 0, nil
	}
	if q.ready.Len() > 0 {
		q.record(command{op: opSettle, first: uint64(q.readyBytes())}, &q.ready)
		q.ready.Clear()
	}
	q.dropDoomed(&heldUp)
	q.count(stats.Purged, count)
	q.forwarding.schedule = nil
	q.touch()
	q.turn(time.Now().UnixMilli())
	err := q.syncRemoval()
	q.kick()
	return int(count), err
}

// syncRemoval waits until an operator's removal is durable. On a single copy it stands
// if the sync fails, as removing is how a full disk gets space, and the next checkpoint has it.
func (q *Queue) syncRemoval() error {
	if q.machine.ledger != nil {
		return q.awaitCommit()
	}
	q.warn("syncing a removal", q.log.SyncUnlocked(&q.mu))
	return nil
}

// AwaitDurable returns once every settlement so far is durable.
func (q *Queue) AwaitDurable() error {
	q.mu.Lock()
	defer q.mu.Unlock()
	if err := q.serve(); err != nil {
		return err
	}
	if q.machine.ledger != nil {
		return q.awaitCommit()
	}
	if err := q.heal(); err != nil {
		return err
	}
	return q.log.SyncUnlocked(&q.mu)
}
