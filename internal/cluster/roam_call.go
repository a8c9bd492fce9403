package cluster

import (
	"errors"
	"time"

	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/meta"
	"github.com/warrenmq/warren/internal/queue"
)

// await returns a route on which all earlier batches have been sent.
func (h *roamingHome) await(deadline time.Time) (*route, error) {
	for {
		changed := h.changed.Next()
		h.sending.Lock()
		h.mu.Lock()
		r, err := h.usable()
		if h.sending.Unlock(); r != nil || err != nil {
			h.mu.Unlock()
			return r, err
		}
		h.waiting++
		h.mu.Unlock()
		h.node.pause(min(time.Until(deadline), h.node.pace()), changed)
		h.mu.Lock()
		h.waiting--
		if h.mu.Unlock(); time.Now().After(deadline) {
			return nil, broker.ErrNodeDown
		}
	}
}

// use makes a call, again on the next route if this one has ended.
func (h *roamingHome) use(call func(*route) error) error {
	for deadline := time.Now().Add(h.node.patience()); time.Now().Before(deadline); {
		r, err := h.await(deadline)
		if err != nil {
			return err
		} else if err = call(r); !isRouteFailure(err) {
			return err
		}
		h.fail(r)
	}
	return broker.ErrNodeDown
}

func (h *roamingHome) Status() (status queue.Status, err error) {
	err = h.use(func(r *route) (err error) {
		status, err = r.Status()
		return err
	})
	return status, err
}

func (h *roamingHome) Purge() (count int, err error) {
	err = h.use(func(r *route) (err error) {
		count, err = r.Purge()
		return err
	})
	return count, err
}

// Delete needs no leader for a replicated queue, unless it has a condition to check.
func (h *roamingHome) Delete(ifUnused, ifEmpty bool) (count int, err error) {
	layout := h.layout.Load()
	forced := len(layout.Holders) > 1 && !ifUnused && !ifEmpty
	if err = broker.ErrNodeDown; !forced || h.Reachable() {
		err = h.use(func(r *route) (err error) {
			count, err = r.Delete(ifUnused, ifEmpty)
			return err
		})
	}
	if forced && errors.Is(err, broker.ErrNodeDown) {
		return 0, h.node.Propose([]meta.Change{{Op: meta.Delete, Entity: &meta.Queue{VHost: layout.VHost, Name: layout.Name, Log: h.log}}}, nil)
	}
	return count, err
}

func (h *roamingHome) Get(noAck bool, deliver func(*queue.Delivery, int)) (found bool, err error) {
	err = h.use(func(r *route) (err error) {
		found, err = r.Get(noAck, func(d *queue.Delivery, left int) {
			d.Route = r.number
			deliver(d, left)
		})
		return err
	})
	return found, err
}
