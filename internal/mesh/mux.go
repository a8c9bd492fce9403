package mesh

import (
	"context"
	"errors"
	"fmt"
	"sync"
)

// Mux has the handlers of some methods. The zero value has none, and it is safe for concurrent use.
type Mux struct {
	mu     sync.RWMutex
	routes map[string]*route
}

// route has one of the two kinds of handler.
type route struct {
	method     Method
	concurrent func(from string, request []byte) ([]byte, error)
	inOrder    func(Request) error
}

// Handle answers each call of a method in a goroutine of its own, which starts after the
// in-order handlers of all earlier calls on its stream have returned. The request lasts until handle does.
func (m *Mux) Handle(method Method, handle func(from string, request []byte) (reply []byte, err error)) {
	m.add(&route{method: method, concurrent: handle})
}

// HandleInOrder has the stream's reader itself take each call of a method, so handle should not wait.
// It replies through the Request, at once or later. An error that it returns ends the link.
func (m *Mux) HandleInOrder(method Method, handle func(Request) error) {
	m.add(&route{method: method, inOrder: handle})
}

func (m *Mux) add(r *route) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.routes[r.method.Name] != nil {
		panic("two methods are named " + r.method.Name)
	}
	if m.routes == nil {
		m.routes = map[string]*route{}
	}
	m.routes[r.method.Name] = r
}

func (m *Mux) find(name []byte) (*route, error) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	if r := m.routes[string(name)]; r != nil {
		return r, nil
	}
	return nil, fmt.Errorf("the node has no method %.64q", name)
}

// Loopback returns a Caller that goes straight to the methods that Handle was given, in the name of a node.
func (m *Mux) Loopback(from string) Caller { return loopback{m, from} }

type loopback struct {
	mux  *Mux
	from string
}

func (l loopback) Call(ctx context.Context, method Method, encode Encoder) ([]byte, error) {
	r, err := l.mux.find([]byte(method.Name))
	if err != nil {
		return nil, err
	}
	if r.concurrent == nil {
		return nil, errors.ErrUnsupported
	}
	request := encode(nil) // What encode reads is the caller's again once ctx ends.
	done := make(chan outcome, 1)
	go func() {
		reply, err := r.concurrent(l.from, request)
		done <- outcome{reply, err}
	}()
	select {
	case o := <-done:
		return o.reply, o.err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}
