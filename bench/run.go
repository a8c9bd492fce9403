package bench

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/warrenmq/warren/bench/internal/client"
)

const (
	cleanUpTimeout = time.Minute
	parallelDials  = 16
)

// run starts the publishers and consumers of one load, and collects what they measured.
type run struct {
	config   *Config
	endpoint client.Endpoint
	bodies   *bodies
	topology topology

	// These are set once the queues are ready.
	broker     string
	tally      *tally
	publishers []*publisher
	consumers  []*consumer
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
	config = config.completed()
	r := &run{config: &config, endpoint: endpoint, bodies: newBodies(&config), topology: topology{&config}}
	var result *Result
	err = client.With(ctx, endpoint, r.prepare)
	if err == nil {
		result, err = r.measure(ctx)
	}
	if err != nil && ctx.Err() != nil {
		err = context.Cause(ctx) // The rest is only its consequence.
	}
	cleanUpErr := r.cleanUp(ctx, err == nil)
	if err != nil || cleanUpErr != nil {
		return nil, cmp.Or(err, cleanUpErr)
	}
	return result, nil
}

func (r *run) prepare(conn *client.Conn) error {
	r.broker = conn.Broker()
	depth, err := r.topology.prepare(conn)
	r.tally = newTally(r.config, depth, r.stopConsumers)
	return err
}

// cleanUp deletes the queues, unless they hold a backlog that someone may want.
func (r *run) cleanUp(ctx context.Context, succeeded bool) error {
	reachedBroker := r.broker != ""
	if !reachedBroker || r.config.Keep {
		return nil
	}
	emptied := succeeded && r.config.Mode == Drain && r.tally.consumed.Load() == r.tally.initialDepth
	if r.config.Mode != Flow && !emptied {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanUpTimeout)
	defer cancel()
	return client.With(ctx, r.endpoint, r.topology.delete)
}

func (r *run) measure(ctx context.Context) (*Result, error) {
	loadCtx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	if err := r.connect(loadCtx); err != nil {
		return nil, err
	}
	monitor, err := newMonitor(r.config, r.endpoint, r.tally, r.publishers)
	if err != nil {
		return nil, err
	}
	r.tally.start = time.Now()
	done := make(chan struct{})
	go func() {
		defer close(done)
		var beside sync.WaitGroup
		if r.config.Meanwhile != nil {
			beside.Go(func() { r.runMeanwhile(loadCtx, fail) })
		}
		r.load(fail)
		beside.Wait()
	}()
	monitor.watch(done, fail)
	if err := cmp.Or(context.Cause(loadCtx), r.reconcile()); err != nil {
		return nil, err
	}
	result := r.result(monitor)
	return result, client.With(ctx, r.endpoint, func(conn *client.Conn) error {
		return r.topology.checkDepth(conn, r.tally.enqueued()-r.tally.consumed.Load())
	})
}

func (r *run) runMeanwhile(ctx context.Context, fail context.CancelCauseFunc) {
	if err := r.config.Meanwhile(ctx); err != nil {
		fail(err)
	}
	r.tally.timeIsUp.Store(true)
}

func (r *run) connect(ctx context.Context) (err error) {
	if r.config.Mode != Drain {
		r.publishers, err = connectEach(ctx, r, r.config.Publishers, newPublisher)
	}
	if r.config.Mode != Fill && err == nil {
		r.consumers, err = connectEach(ctx, r, r.config.Consumers, newConsumer)
	}
	return err
}

func connectEach[W *publisher | *consumer](ctx context.Context, r *run, count int,
	newWorker func(*Config, *bodies, *tally, int, *client.Conn) (W, error),
) ([]W, error) {
	workers := make([]W, count)
	var dials errgroup.Group
	dials.SetLimit(parallelDials)
	for i := range workers {
		dials.Go(func() error {
			conn, err := client.Dial(ctx, r.endpoint)
			if err == nil {
				workers[i], err = newWorker(r.config, r.bodies, r.tally, i, conn)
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
	for i, c := range r.consumers {
		launch(&consuming, "consumer", i, c.consume)
	}
	for i, p := range r.publishers {
		launch(&publishing, "publisher", i, p.publish)
	}
	publishing.Wait()
	r.tally.endPublishing()
	consuming.Wait()
}

func (r *run) stopConsumers() {
	for _, c := range r.consumers {
		c.conn.Interrupt()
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
