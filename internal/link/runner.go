package link

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/stats"
)

const minReconnectPause = 100 * time.Millisecond

// runner runs a spec on this node.
type runner struct {
	spec    spec
	manager *Manager
	meter   *Meter
	stop    context.CancelFunc
	stopped chan struct{}
	// abandons says, once it has been stopped, that its buffer is to be retired, and replaced that another runner follows.
	// They are guarded by the manager's lock.
	abandons, replaced bool

	mu     sync.Mutex
	status stats.Link
	pause  time.Duration
}

// attempt is one try at running a link.
type attempt struct {
	runner *runner
	ctx    context.Context
	broker *broker.Broker
	meter  *Meter

	mu    sync.Mutex
	conns []Conn
}

func (r *runner) log() *slog.Logger {
	return r.manager.Logger.With("kind", string(r.spec.Kind), "vhost", r.spec.VHost, "name", r.spec.Name, "upstream", r.spec.Upstream)
}

func (r *runner) setState(state string, edit func(*stats.Link)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	edit(&r.status)
	if r.status.State != state {
		r.status.State, r.status.Since = state, time.Now()
		r.announce("status", &r.status)
	}
}

// announce publishes an event under RabbitMQ's keys. The verb is status or removed.
func (r *runner) announce(verb string, status *stats.Link) {
	key, headers := "shovel.worker.", message.Texts("vhost", status.VHost, "status", status.State, "reason", status.Error)
	switch status.Kind {
	case stats.FederatedExchange:
		key, headers = "federation.link.", append(headers, message.Texts("type", "exchange", "exchange", status.Name, "upstream", status.Upstream)...)
	case stats.FederatedQueue:
		key, headers = "federation.link.", append(headers, message.Texts("type", "queue", "queue", status.Name, "upstream", status.Upstream)...)
	default:
		headers = headers.With("name", message.String(status.Name))
	}
	r.manager.Broker.Events.Announce(key+verb, "", headers)
}

func (r *runner) describe() stats.Link {
	r.mu.Lock()
	defer r.mu.Unlock()
	status := r.status
	status.Moved.Count, status.Pending = uint64(r.meter.Moved()), int(r.meter.Pending())
	if trouble := r.meter.Trouble(); trouble != "" && status.State == stats.LinkRunning {
		status.State, status.Error = stats.LinkBlocked, Redact(trouble)
	}
	return status
}

// try runs an attempt, and closes what it dialled. A bug that one link meets does not reach the others.
func (r *runner) try(ctx context.Context, work func(context.Context, *attempt) error) (err error) {
	a := &attempt{runner: r, ctx: ctx, broker: r.manager.Broker, meter: r.meter}
	defer a.closeAll()
	// A call to a peer that has stalled ends only with its connection.
	finished := make(chan struct{})
	defer close(finished)
	defer context.AfterFunc(ctx, func() {
		select {
		case <-finished:
		case <-time.After(drainTime):
			a.closeAll()
		}
	})()
	defer func() {
		if bug := recover(); bug != nil {
			r.log().Error("panic in a link", "panic", Redact(fmt.Sprint(bug)), "stack", string(debug.Stack()))
			err = errors.New("an internal error, which the broker's log has")
		}
	}()
	return work(ctx, a)
}

func (r *runner) runUntilStopped(ctx context.Context) {
	if r.spec.fault != nil {
		r.noteDown(r.spec.fault)
		return
	}
	for ctx.Err() == nil {
		err := r.try(ctx, r.spec.run)
		if ctx.Err() != nil {
			return
		}
		pause := r.noteDown(err)
		if err == nil || r.spec.reconnectDelay < 0 {
			return
		}
		sleep(ctx, pause)
	}
}

// noteDown returns the pause before the next try. The error is nil for a link that has finished.
func (r *runner) noteDown(err error) (pause time.Duration) {
	r.setState(stats.LinkTerminated, func(s *stats.Link) {
		r.pause = min(max(2*r.pause, minReconnectPause), max(r.spec.reconnectDelay, minReconnectPause))
		pause = r.pause
		text := Redact(textOf(err))
		if err != nil && (text != s.Error || s.State == stats.LinkRunning) {
			s.Error = text
			r.log().Warn("a link is down", "error", text)
		}
	})
	return pause
}

// dial connects to the first of the URIs that answers.
func (a *attempt) dial(uris []URI) (c Conn, err error) {
	r := a.runner
	var failures []string
	for _, uri := range uris {
		if uri.Local {
			c, err = r.manager.dialLocal(uri, r.spec.unnamedVHost(), r.spec.owner)
		} else {
			c, err = dialRemote(a.ctx, uri, strings.TrimSpace(fmt.Sprintf("%s %s %s", r.spec.Kind, r.spec.Name, r.spec.Upstream)), r.spec.owner)
		}
		if err == nil {
			a.mu.Lock()
			defer a.mu.Unlock()
			a.conns = append(a.conns, c)
			return c, nil
		}
		failures = append(failures, err.Error())
	}
	if len(failures) != 1 {
		err = fmt.Errorf("no URI answers: %s", strings.Join(failures, "; "))
	}
	return nil, err
}

// hangUp closes a connection that the attempt has no more use for.
func (a *attempt) hangUp(c Conn) {
	c.Close()
	a.mu.Lock()
	defer a.mu.Unlock()
	a.conns = slices.DeleteFunc(a.conns, func(other Conn) bool { return other == c })
}

// redialer returns a Pump's Redial, which pauses and reports as attempts do. It is nil for a link that does not reconnect.
func (a *attempt) redialer(connect func() (Conn, error)) func(context.Context, error) (Conn, error) {
	if a.runner.spec.reconnectDelay < 0 {
		return nil
	}
	return func(ctx context.Context, err error) (to Conn, _ error) {
		for _, c := range a.dialledAfterSource() {
			a.hangUp(c)
		}
		for err != nil {
			sleep(ctx, a.runner.noteDown(err))
			if ctx.Err() != nil {
				return nil, context.Cause(ctx)
			}
			to, err = connect()
		}
		a.running()
		return to, nil
	}
}

func (a *attempt) dialledAfterSource() []Conn {
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.Clone(a.conns[1:])
}

// running says that the link is up. Its last error stays in its status.
func (a *attempt) running() {
	a.mu.Lock()
	var uris []string
	for _, c := range a.conns {
		uris = append(uris, c.URI().String())
	}
	a.mu.Unlock()
	a.runner.setState(stats.LinkRunning, func(s *stats.Link) {
		s.URIs, a.runner.pause = uris, 0
		if s.State != stats.LinkRunning {
			a.runner.log().Info("a link is up", "uris", strings.Join(uris, " "))
		}
	})
}

// changed closes at the next change of the metadata.
func (a *attempt) changed() <-chan struct{} { return a.broker.Definitions.Changed() }

func (a *attempt) closeAll() {
	a.mu.Lock()
	defer a.mu.Unlock()
	var closing sync.WaitGroup
	for _, c := range a.conns {
		closing.Go(c.Close)
	}
	closing.Wait()
}
