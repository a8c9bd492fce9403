package cluster

import (
	"context"
	"errors"
	"sync"

	"github.com/warrenmq/warren/internal/mesh"
	"github.com/warrenmq/warren/internal/meta"
)

// purpose is why one node calls another.
type purpose string

const (
	probing purpose = "probe"
	joining purpose = "join"
	linking purpose = "link"
)

// greeting is what a node says of itself.
type greeting struct {
	ID, Name, Boot, Address, Zone string
	// Cluster is empty for a node that has yet to join one.
	Cluster      string
	RAM, HasData bool
	// Founder is the ID of the node that it would have found a cluster, once it has chosen one.
	Founder string
	// Level is its metadata's feature level, and MaxLevel the highest that it supports.
	Level, MaxLevel uint64
}

func (g *greeting) asMember() *meta.Node {
	return &meta.Node{ID: g.ID, Name: g.Name, Address: g.Address, RAM: g.RAM, Zone: g.Zone, MaxFeatureLevel: g.MaxLevel}
}

func (g *greeting) identity() mesh.Identity {
	return mesh.Identity{ID: g.ID, Name: g.Name, Boot: g.Boot}
}

// checkSupports refuses a node that does not support the feature level of another's metadata.
func (g *greeting) checkSupports(other *greeting) error {
	if g.MaxLevel < other.Level {
		return errOutdated(g.Name, g.MaxLevel, other.Level)
	}
	return nil
}

// hello opens a connection.
type hello struct {
	From    greeting
	Purpose purpose
	// Wanted is the ID of the node that a link is meant for.
	Wanted string
	Memory memory
}

// answer replies to a hello.
type answer struct {
	From    greeting
	Refusal string
	// Final says that asking again will not help, and Departed that the caller has been removed.
	Final, Departed bool
	// Busy says that a link between the two exists or is being set up, or that the node is not ready for one.
	Busy bool
	// Addresses are the members', for a node that has joined.
	Addresses map[string]string
	Memory    memory
}

// greeter says who this node is, and asks other nodes who they are.
type greeter struct {
	env      *env
	cookie   *mesh.Cookie
	resolver Resolver

	mu  sync.Mutex
	own greeting
	// level returns the metadata's feature level, once the node has a cluster's.
	level func() uint64
}

func (g *greeter) self() greeting {
	g.mu.Lock()
	defer g.mu.Unlock()
	self := g.own
	if g.level != nil {
		self.Level = g.level()
	}
	return self
}

func (g *greeter) update(edit func(*greeting)) {
	g.mu.Lock()
	defer g.mu.Unlock()
	edit(&g.own)
}

// greet returns an open connection, unless it fails.
func (g *greeter) greet(ctx context.Context, address string, call hello) (conn *mesh.Conn, reply answer, err error) {
	conn, err = mesh.Dial(ctx, address, g.cookie, g.env.tick)
	if err != nil {
		return nil, reply, err
	}
	defer context.AfterFunc(ctx, conn.Close)()
	if call.Purpose == joining {
		err = conn.Allow(g.env.joinTime())
	}
	call.From = g.self()
	err = errors.Join(err, mesh.Send(conn, call))
	if err == nil {
		reply, err = mesh.Receive[answer](conn)
	}
	if err != nil {
		conn.Close()
		return nil, reply, err
	}
	return conn, reply, nil
}

// ask is greet for a purpose that needs no link.
func (g *greeter) ask(ctx context.Context, address string, why purpose) (answer, error) {
	conn, reply, err := g.greet(ctx, address, hello{Purpose: why})
	if err == nil {
		conn.Close()
	}
	return reply, err
}
