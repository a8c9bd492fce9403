package replication

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"
	"sync/atomic"
	"time"

	"github.com/warrenmq/warren/index"
	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/segment"
	"golang.org/x/sync/errgroup"
)

const (
	// defaultBatchSize is how many messages one fetch asks for, unless the plan says.
	defaultBatchSize = 4096
	// maxFetchBytes ends a batch early, which one larger message may pass. A link reuses buffers of up to 1 MiB.
	maxFetchBytes = 768 << 10
	// parcelsAhead keeps the network busy while a file is synced and the next begun.
	parcelsAhead = 8
	// maxBatchSize bounds a request's runs.
	maxBatchSize = 1 << 16

	fetchTimeout = time.Minute
	// maxFileTime ends a file early, so that a slow catch-up shows progress and keeps it.
	maxFileTime = 500 * time.Millisecond
)

// fetchState is a replica's catch-up with the bodies that it lacks.
type fetchState struct {
	active, auditDue       atomic.Bool
	syncing                atomic.Bool
	fetched, receivedBytes atomic.Uint64
	// rate is the present pass's messages per second, as a float's bits.
	rate atomic.Uint64
}

func (f *fetchState) describe(s *Standing) {
	s.Syncing, s.SyncRate = f.syncing.Load() && s.Missing > 0, math.Float64frombits(f.rate.Load())
	s.Fetched, s.ReceivedBytes = f.fetched.Load(), f.receivedBytes.Load()
}

// missingChanged hears that the log has come to lack bodies, or no longer does.
func (r *Replica) missingChanged(grown bool) {
	if grown {
		r.fetch.auditDue.Store(true)
	}
	r.mu.Lock()
	leader := r.leader()
	if r.mu.Unlock(); leader != "" {
		r.host.notify(leader, notice{Log: r.id})
	}
	r.kick()
}

func (r *Replica) wantsBodies(at position, plan Plan) bool {
	wish := r.currentVote().wish
	return !at.behind || wish == syncWanted || wish == syncHealing || wish == syncByPlan && !plan.Manual
}

// tendFetching starts a pass if one is due, and reports whether none is.
func (r *Replica) tendFetching(ledger *LogState, plan Plan) (settled bool) {
	at, f := ledger.position(), &r.fetch
	if !at.behind && r.currentVote().wish != syncWanted {
		r.setWish(syncWanted)
	}
	wanted := at.missing > 0 && r.wantsBodies(at, plan)
	if f.syncing.Store(wanted); !wanted && !f.auditDue.Load() {
		return true
	}
	if f.active.CompareAndSwap(false, true) {
		r.host.spawn(func() {
			defer f.active.Store(false)
			if err := r.fetchPass(ledger, plan); err != nil {
				r.host.Logger.Debug("catching up is held up", "queue", r.steward.Label(), "reason", err)
			}
		})
	}
	return false
}

func (r *Replica) setWish(wish syncWish) {
	r.editVote(func(v *vote) { v.wish = wish })
}

// fetchPass asks each other member in turn for what is still missing, the leader last.
func (r *Replica) fetchPass(ledger *LogState, plan Plan) error {
	audit := r.fetch.auditDue.Swap(false)
	missing, err := r.machine.Missing(audit)
	at := ledger.position()
	if err != nil {
		r.fetch.auditDue.Store(true)
		return err
	} else if missing.Len() == 0 || !r.wantsBodies(at, plan) {
		return nil
	} else if !ledger.awaitCommitted(at.missingAsOf, callTimeout) {
		return errors.New("the entries that name the messages are not committed yet")
	}
	var failures error
	for _, node := range r.sources(at.roster.value) {
		if missing.Len() > 0 {
			p := &pass{Replica: r, node: node, ledger: ledger, plan: plan, asOf: at.missingAsOf, missing: &missing, started: time.Now()}
			failures = errors.Join(failures, p.run())
		}
	}
	// Every member has answered, and none has these. One that is behind never had them, which is for an operator to accept.
	if lead := r.leadership(); failures == nil && missing.Len() > 0 && lead != nil && lead.ledger == ledger && !at.behind {
		r.machine.DiscardLost(&missing)
	}
	return failures
}

// sources spares the leader, which has the clients to serve.
func (r *Replica) sources(roster Membership) (nodes []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, m := range roster.without(r.host.self).Members {
		if m.Node == r.follows.node {
			nodes = append(nodes, m.Node)
		} else {
			nodes = slices.Insert(nodes, 0, m.Node)
		}
	}
	return nodes
}

// pass fetches from one node all that it has of the missing messages, and takes those out of the set.
type pass struct {
	*Replica
	node    string
	ledger  *LogState
	plan    Plan
	asOf    uint64
	missing *index.Set
	started time.Time
	count   uint64
}

// run keeps a batch on the network while the one before is written.
func (p *pass) run() error {
	if p.host.contact(p.node) == 0 {
		return errors.New("a member is not in contact")
	}
	select {
	case p.host.fetches <- struct{}{}:
		defer func() { <-p.host.fetches }()
	case <-p.ctx.Done():
		return p.ctx.Err()
	}
	group, ctx := errgroup.WithContext(p.ctx)
	parcels, wanted := make(chan []byte, parcelsAhead), p.missing.Clone()
	var stopped error
	group.Go(func() error {
		defer close(parcels)
		stopped = p.request(ctx, &wanted, parcels)
		return nil // What has arrived is kept.
	})
	group.Go(func() error {
		for parcel := range parcels {
			if err := p.storeFile(parcel, parcels); err != nil {
				return err
			}
		}
		return nil
	})
	err := group.Wait()
	return errors.Join(err, stopped)
}

func (p *pass) request(ctx context.Context, wanted *index.Set, parcels chan<- []byte) error {
	size := uint64(min(cmp.Or(p.plan.BatchSize, defaultBatchSize), maxBatchSize))
	for from := segment.MessageID(0); ; {
		batch := wanted.Take(from, size)
		if at := p.ledger.position(); batch.Len() == 0 || at.missing == 0 {
			return nil
		} else if p.ledger.Err() != nil || !p.wantsBodies(at, p.plan) {
			return errors.New("it was cancelled")
		}
		parcel, next, err := p.ask(ctx, &batch)
		if err != nil {
			return err
		} else if next <= from {
			return field.ErrMalformed
		}
		if from = next; len(parcel) > 0 {
			select {
			case parcels <- parcel:
			case <-ctx.Done():
				return ctx.Err()
			}
		}
	}
}

func (p *pass) ask(ctx context.Context, batch *index.Set) (parcel []byte, next segment.MessageID, err error) {
	asking, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	limit := uint64(maxFetchBytes)
	if p.host.limiter != nil {
		limit = uint64(p.host.limiter.Burst())
	}
	reply, err := p.host.send(asking, p.node, callFetch, p.id, func(dst []byte) []byte { return batch.AppendTo(field.AppendNumbers(dst, p.asOf, limit)) })
	if err != nil {
		return nil, 0, err
	}
	p.fetch.receivedBytes.Add(uint64(len(reply)))
	for left := len(reply); p.host.limiter != nil && left > 0 && err == nil; left -= int(limit) {
		err = p.host.limiter.WaitN(ctx, min(left, int(limit)))
	}
	if err != nil {
		return nil, 0, err
	}
	return openParcel(reply)
}

// storeFile writes parcels into one file, until it is full or has taken a while. A crash loses only that file.
func (p *pass) storeFile(parcel []byte, more <-chan []byte) error {
	var stored index.Set
	var malformed error
	var batch segment.Batch
	err := p.machine.Import(func(yield func(segment.MessageID, *segment.Batch) bool) {
		for size, begun, open := 0, time.Now(), true; open; parcel, open = <-more {
			for d := (field.Reader{Rest: parcel}); d.More(); {
				first := segment.MessageID(d.Number())
				malformed = batch.Decode(d.Bytes())
				run := index.Run{First: first, Next: first + segment.MessageID(batch.Len())}
				if last, some := stored.Last(); malformed == nil && (run.Len() == 0 || some && first <= last || p.missing.CountWithin(run) != run.Len()) {
					malformed = errors.New("a peer sent messages that were not asked for")
				}
				if malformed != nil || !yield(first, &batch) {
					return
				}
				stored.Add(run)
				p.count += run.Len()
			}
			p.fetch.rate.Store(math.Float64bits(float64(p.count) / time.Since(p.started).Seconds()))
			if size += len(parcel); int64(size) >= p.host.Store.SegmentBytes() || time.Since(begun) > maxFileTime {
				return
			}
		}
	})
	if err != nil {
		return err
	}
	for run := range stored.Runs() {
		p.missing.Remove(run)
	}
	p.fetch.fetched.Add(stored.Len())
	return malformed
}
