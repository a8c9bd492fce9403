package bench

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/warrenmq/warren/bench/internal/client"
)

const cleanUpTimeout = time.Minute

// run is the state that a run's goroutines share.
type run struct {
	Config
	endpoint     client.Endpoint
	bodies       *bodies
	broker       string
	initialDepth uint64
	publishers   []*publisher
	consumers    []*consumer
	start        time.Time

	published     atomic.Uint64 // Confirmed, or written if confirms are off.
	consumed      atomic.Uint64
	expected      atomic.Uint64 // What consumed must reach; out of reach until that is known.
	timeIsUp      atomic.Bool   // Meanwhile has returned.
	stopConsumers sync.Once
}

// Run puts a broker under load, checks what it delivers, and measures it.
func Run(ctx context.Context, config Config) (*Result, error) {
	if err := config.validate(); err != nil {
		return nil, err
	}
	endpoint, err := client.ParseURL(config.URL)
	if err != nil {
		return nil, err
	}
	r := &run{Config: config.completed(), endpoint: endpoint, bodies: newBodies(&config)}
	var result *Result
	if err = client.With(ctx, r.endpoint, r.prepare); err == nil {
		result, err = r.measure(ctx)
	}
	if err != nil && ctx.Err() != nil {
		err = context.Cause(ctx) // The rest is only its consequence.
	}
	if err = cmp.Or(err, r.cleanUp(ctx, err == nil)); err != nil {
		return nil, err
	}
	return result, nil
}

// cleanUp deletes the queues, unless they hold a backlog that someone may want.
func (r *run) cleanUp(ctx context.Context, succeeded bool) error {
	emptied := succeeded && r.Mode == Drain && r.consumed.Load() == r.initialDepth
	if reached := r.broker != ""; !reached || r.Keep || (r.Mode != Flow && !emptied) {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanUpTimeout)
	defer cancel()
	return client.With(ctx, r.endpoint, r.deleteTopology)
}

func (r *run) measure(ctx context.Context) (*Result, error) {
	loadCtx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	if err := r.connect(loadCtx); err != nil {
		return nil, err
	}
	monitor, err := newMonitor(r)
	if err != nil {
		return nil, err
	}
	r.start = time.Now()
	done := make(chan struct{})
	go func() {
		defer close(done)
		var beside sync.WaitGroup
		if r.Meanwhile != nil {
			beside.Go(func() { r.runMeanwhile(loadCtx, fail) })
		}
		r.load(fail)
		beside.Wait()
	}()
	monitor.watch(done, fail)
	if err := cmp.Or(context.Cause(loadCtx), r.reconcile()); err != nil {
		return nil, err
	}
	return r.result(monitor), client.With(ctx, r.endpoint, r.checkDepth)
}

func (r *run) runMeanwhile(ctx context.Context, fail context.CancelCauseFunc) {
	if err := r.Meanwhile(ctx); err != nil {
		fail(err)
	}
	r.timeIsUp.Store(true)
}

func (r *run) connect(ctx context.Context) (err error) {
	if r.Mode != Drain {
		r.publishers, err = connectEach(ctx, r, r.Publishers, newPublisher)
	}
	if r.Mode != Fill && err == nil {
		r.consumers, err = connectEach(ctx, r, r.Consumers, newConsumer)
	}
	return err
}

func connectEach[W *publisher | *consumer](ctx context.Context, r *run, count int, newWorker func(*run, int, *client.Conn) (W, error)) ([]W, error) {
	const parallelDials = 16
	workers := make([]W, count)
	var dials errgroup.Group
	dials.SetLimit(parallelDials)
	for i := range workers {
		dials.Go(func() error {
			conn, err := client.Dial(ctx, r.endpoint)
			if err == nil {
				workers[i], err = newWorker(r, i, conn)
			}
			return err
		})
	}
	return workers, dials.Wait()
}

// load runs the workers to their end. The first to fail aborts the others.
func (r *run) load(fail context.CancelCauseFunc) {
	var publishing, consuming sync.WaitGroup
	launch := func(group *sync.WaitGroup, role string, number int, work func() error) {
		group.Go(func() {
			if err := work(); err != nil {
				fail(fmt.Errorf("%s %d: %w", role, number, err))
			}
		})
	}
	r.expected.Store(math.MaxUint64)
	for i, c := range r.consumers {
		launch(&consuming, "consumer", i, c.consume)
	}
	for i, p := range r.publishers {
		launch(&publishing, "publisher", i, p.publish)
	}
	publishing.Wait()
	r.expected.Store(r.toConsume())
	r.countConsumed(0)
	consuming.Wait()
}

func (c *Config) partialDrain() bool { return c.Mode == Drain && c.Messages > 0 }

// toConsume returns how many deliveries are due, given what has been published.
func (r *run) toConsume() uint64 {
	if r.partialDrain() {
		return r.Messages
	}
	return r.initialDepth + r.published.Load()*uint64(r.copies())
}

func (r *run) countConsumed(n uint64) {
	if r.consumed.Add(n) >= r.expected.Load() {
		r.stopConsumers.Do(func() {
			for _, c := range r.consumers {
				c.conn.Interrupt()
			}
		})
	}
}

func (r *run) reconcile() error {
	byQueue := make(map[int][]*ledger)
	for _, c := range r.consumers {
		for _, l := range c.ledgers {
			byQueue[l.queue] = append(byQueue[l.queue], l)
		}
	}
	for _, ledgers := range byQueue {
		if err := reconcile(ledgers); err != nil {
			return err
		}
	}
	return nil
}

// clock returns the time since the load began.
func (r *run) clock() time.Duration { return time.Since(r.start) }
