package replication

import (
	"context"
	"errors"
	"log/slog"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/warrenmq/warren/internal/body"
	"github.com/warrenmq/warren/internal/bodytransfer"
	"github.com/warrenmq/warren/internal/wake"
	"github.com/warrenmq/warren/segment"
)

const (
	// A node's death or return gives thousands of groups something to do, and none of it is urgent.
	maxRoutineSteps = 8
	// maxChanges is enough to keep the disk busy. More groups changing at once would only hold more memory.
	maxChanges = 32
	maxFetches = 2
)

// limits bounds the background work of all a node's replicas.
type limits struct {
	routine, changes, fetches slots
	// fetchRate is in bytes, and nil for no limit.
	fetchRate *rate.Limiter
	// fileBytes is the size of a file of fetched bodies.
	fileBytes  int64
	sleepAfter time.Duration
}

// health says why a node stands in no election.
type health struct{ stopping, diskStalled atomic.Bool }

// env is what the parts of one replica work with. It never changes, and knows none of them.
type env struct {
	id        segment.LogID
	storage   Storage
	placement Placement
	peers     *peers
	tasks     *tasks
	logger    *slog.Logger
	// ctx ends when the replica is stopped.
	ctx    context.Context
	worker *worker
	// changed is raised when a follower answers, the log syncs, a vote is refused or the leadership changes.
	changed wake.Signal
}

// obtainBody returns a hold on the body of a filed message, which it pulls from a node unless this one has it.
func (e *env) obtainBody(from string, id segment.MessageID, reference body.Reference) (*body.Body, error) {
	return e.peers.bodies.Obtain(e.ctx, e.peers.to(from), bodytransfer.Address{Reference: reference, Log: e.id, Message: id})
}

// warn logs a failure, unless it comes of a change of leader or of stopping.
func (e *env) warn(doing string, err error) {
	if err != nil && e.ctx.Err() == nil && !errors.Is(err, ErrMoved) {
		e.logger.Warn(doing+" failed", "queue", e.placement.Label(), "error", err)
	}
}
