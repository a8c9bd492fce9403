package link

import (
	"context"
	"fmt"
	"sync"
)

// outbox hands parcels to a sink's goroutine, so that a destination which takes nothing never holds up its flow.
type outbox struct {
	ready   chan struct{}
	stop    context.CancelFunc
	stopped chan struct{}

	mu     sync.Mutex
	queued []*parcel
}

// start runs work until stop. A bug in it fails the flow, and not the process.
func (o *outbox) start(to *inbox, work func(context.Context)) {
	var ctx context.Context
	ctx, o.stop = context.WithCancel(context.Background())
	o.ready, o.stopped = make(chan struct{}, 1), make(chan struct{})
	go func() {
		defer close(o.stopped)
		defer func() {
			if bug := recover(); bug != nil {
				to.fail(fmt.Errorf("an internal error: %v", bug))
			}
		}()
		work(ctx)
	}()
}

func (o *outbox) publish(parcels []*parcel) {
	o.mu.Lock()
	o.queued = append(o.queued, parcels...)
	o.mu.Unlock()
	signal(o.ready)
}

func (o *outbox) take() []*parcel {
	o.mu.Lock()
	defer o.mu.Unlock()
	taken := o.queued
	o.queued = nil
	return taken
}
