package replication_test

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"

	"github.com/warrenmq/warren/internal/mesh"
)

var errUnreachable = errors.New("the node cannot be reached")

// pair is two nodes, in order of name.
type pair [2]string

func pairOf(a, b string) pair { return pair{min(a, b), max(a, b)} }

// link is one stretch of contact between two nodes.
type link struct {
	context.Context
	end    context.CancelFunc
	number uint64
}

// call is a request on its way, or with answered its reply.
type call struct {
	from, to string
	kind     string
	request  []byte
	answered bool
	// reply may be replaced once it is answered.
	reply *[]byte
}

// network is guarded by the cluster's lock.
type network struct {
	links    map[pair]*link
	severed  map[pair]bool
	contacts uint64
	// unaware is a node whose failure detector notices nothing.
	unaware string
	// filter sees each request and each reply. It may delay it, or lose it by returning false.
	filter func(call) bool
}

// rewire makes a change under the lock, brings the links in line with it, and tells the nodes.
func (c *cluster) rewire(change func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	change()
	up := func(name string) bool { return c.nodes[name] != nil && !c.nodes[name].dead.Load() }
	for _, p := range []pair{{"a", "b"}, {"a", "c"}, {"b", "c"}} {
		if l, wanted := c.links[p], up(p[0]) && up(p[1]) && !c.severed[p]; l != nil && !wanted {
			l.end()
			delete(c.links, p)
		} else if l == nil && wanted {
			c.contacts++
			l = &link{number: c.contacts + 1}
			l.Context, l.end = context.WithCancel(context.Background())
			c.links[p] = l
		}
	}
	for name, n := range c.nodes {
		if up(name) && name != c.unaware {
			c.leaving.Go(n.situate)
			c.leaving.Go(n.host.NodesChanged)
		}
	}
}

// hasMajority is called with the lock held.
func (n *node) hasMajority() bool {
	return !n.dead.Load() && slices.ContainsFunc(everyone, func(other string) bool { return n.links[pairOf(n.name, other)] != nil })
}

func (c *cluster) sever(a string, others ...string) {
	c.note("%s is cut off from %v", a, others)
	c.rewire(func() {
		for _, b := range others {
			c.severed[pairOf(a, b)] = true
		}
	})
}

func (c *cluster) isolate(name string) { c.sever(name, everyone...) }

// isolateUnawares cuts off a node that goes on believing that it is in contact.
func (c *cluster) isolateUnawares(name string) {
	c.rewire(func() { c.unaware = name })
	c.isolate(name)
}

// reconnect mends the links. A node that was unaware stays so.
func (c *cluster) reconnect() {
	c.note("the links are mended")
	c.rewire(func() { clear(c.severed) })
}

// heal ends every fault of the network.
func (c *cluster) heal() {
	c.rewire(func() { c.unaware, c.filter = "", nil })
	c.reconnect()
}

func (c *cluster) setFilter(filter func(call) bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.filter = filter
}

// holdCalls delays the calls that match until release is called.
func (c *cluster) holdCalls(matches func(call) bool) (release func()) {
	held, release := context.WithCancel(c.t.Context())
	c.setFilter(func(k call) bool {
		if matches(k) {
			<-held.Done()
		}
		return true
	})
	return release
}

// countCalls counts the calls that match from now on.
func (c *cluster) countCalls(matches func(call) bool) *atomic.Int64 {
	count := new(atomic.Int64)
	c.setFilter(func(k call) bool {
		if matches(k) {
			count.Add(1)
		}
		return true
	})
	return count
}

func (n *node) Self() string { return n.name }

func (n *node) Peers() []string {
	return slices.DeleteFunc(slices.Clone(everyone), func(name string) bool { return name == n.name })
}

func (n *node) Contact(other string) uint64 {
	n.mu.Lock()
	defer n.mu.Unlock()
	if l := n.links[pairOf(n.name, other)]; n.dead.Load() {
		return 0
	} else if n.unaware == n.name {
		return 1
	} else if l != nil {
		return l.number
	}
	return 0
}

func (n *node) To(name string) mesh.Caller { return caller{n, name} }

type caller struct {
	from *node
	to   string
}

// handle gives a node a request, as if from another.
func (n *node) handle(from, kind string, request []byte) ([]byte, error) {
	return n.mux.Loopback(from).Call(context.Background(), mesh.Method{Name: kind}, mesh.Raw(request))
}

// Call gives each request a goroutine, so they overtake each other. One that is delayed arrives even if its link has ended.
func (c caller) Call(ctx context.Context, method mesh.Method, encode mesh.Encoder) ([]byte, error) {
	n, to, request := c.from, c.to, encode(nil)
	n.mu.Lock()
	l, peer, filter, dead := n.links[pairOf(n.name, to)], n.nodes[to], n.filter, n.dead.Load()
	if n.mu.Unlock(); l == nil || dead {
		return nil, errUnreachable
	}
	var reply []byte
	passes := func(answered bool) bool {
		return (filter == nil || filter(call{n.name, to, method.Name, request, answered, &reply})) && !peer.dead.Load()
	}
	done := make(chan error, 1)
	go func() {
		err := errUnreachable
		if passes(false) {
			if reply, err = peer.handle(n.name, method.Name, request); !passes(true) {
				err = errUnreachable
			}
		}
		done <- err
	}()
	select {
	case err := <-done:
		if err != nil {
			return nil, err
		}
		return reply, nil
	case <-l.Done():
		return nil, errUnreachable
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}
