package meta

import (
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/segment"
)

// ExchangeKey is an exchange's key.
func ExchangeKey(vhost, name string) Key { return Key{Kind: KindExchange, VHost: vhost, Name: name} }

// QueueKey is a queue's key.
func QueueKey(vhost, name string) Key { return Key{Kind: KindQueue, VHost: vhost, Name: name} }

// Exchange is an exchange other than the default one.
type Exchange struct {
	VHost, Name, Type             string
	Durable, AutoDelete, Internal bool
	Arguments                     message.Table
	// Log holds the pending messages of an exchange that delays, and is zero for others.
	Log segment.LogID
	// Node is the ID of the member on which a durable log began. It is empty outside a cluster.
	Node string
}

// Key implements Entity.
func (x *Exchange) Key() Key { return ExchangeKey(x.VHost, x.Name) }

// Parents implements Entity.
func (x *Exchange) Parents() []Key { return []Key{VHostKey(x.VHost)} }

func (x *Exchange) fields(c *codec) {
	c.text(&x.VHost, &x.Name, &x.Type)
	c.flags(&x.Durable, &x.AutoDelete, &x.Internal)
	c.table(&x.Arguments)
	c.logID(&x.Log)
	c.text(&x.Node)
}

// Queue is a queue's declaration.
type Queue struct {
	VHost, Name string
	// Type is classic or quorum, whether an argument or a default chose it.
	Type string
	// Owner is the session that has it exclusively, or empty.
	Owner               string
	Durable, AutoDelete bool
	Arguments           message.Table
	Log                 segment.LogID
	// Node is the ID of the member that has its messages, until it has a Placement. It is empty outside a cluster.
	// Boot names that node's present run, for a queue that does not survive a restart.
	Node, Boot string
}

// Survives reports whether the queue outlives a restart.
func (q *Queue) Survives() bool { return q.Durable && q.Owner == "" }

// Key implements Entity.
func (q *Queue) Key() Key { return QueueKey(q.VHost, q.Name) }

// Parents implements Entity.
func (q *Queue) Parents() []Key {
	if q.Survives() {
		return []Key{VHostKey(q.VHost)} // It goes with its last holder, which may be another node.
	}
	return onNode(q.Node, VHostKey(q.VHost))
}

func (q *Queue) fields(c *codec) {
	c.text(&q.VHost, &q.Name, &q.Type, &q.Owner)
	c.flags(&q.Durable, &q.AutoDelete)
	c.table(&q.Arguments)
	c.logID(&q.Log)
	c.text(&q.Node, &q.Boot)
}

// Binding leads from an exchange to a queue or another exchange.
type Binding struct {
	VHost, Source, Destination, RoutingKey string
	ToExchange                             bool
	Arguments                              message.Table
}

// Key implements Entity. The arguments count, in any order and at any integer width.
func (b *Binding) Key() Key {
	sorted := *b
	sorted.VHost, sorted.Source = "", "" // The key has those itself.
	sorted.Arguments = b.Arguments.Sorted()
	for i, field := range sorted.Arguments {
		if n, isInteger := field.Value.AsInt(); isInteger {
			sorted.Arguments[i].Value = message.Int64(n)
		}
	}
	var c codec
	sorted.fields(&c)
	return Key{KindBinding, b.VHost, b.Source, string(c.raw)}
}

// Parents implements Entity: the source, and then the destination.
func (b *Binding) Parents() []Key {
	if b.ToExchange {
		return []Key{ExchangeKey(b.VHost, b.Source), ExchangeKey(b.VHost, b.Destination)}
	}
	return []Key{ExchangeKey(b.VHost, b.Source), QueueKey(b.VHost, b.Destination)}
}

func (b *Binding) fields(c *codec) {
	c.text(&b.VHost, &b.Source, &b.Destination, &b.RoutingKey)
	c.flags(&b.ToExchange)
	c.table(&b.Arguments)
}

// Tombstone names a deleted log whose files may still be there. Without one, a
// directory that nothing declares is never deleted.
type Tombstone struct {
	Log segment.LogID
	// Node is the ID of the member that has the files. It is empty outside a cluster.
	Node string
}

// Key implements Entity.
func (t *Tombstone) Key() Key { return Key{Kind: KindTombstone, Name: t.Log.String(), Detail: t.Node} }

// Parents implements Entity.
func (t *Tombstone) Parents() []Key { return onNode(t.Node) }

func (t *Tombstone) fields(c *codec) {
	c.logID(&t.Log)
	c.text(&t.Node)
}

// DurableLog returns the log on disk that belongs to an entity, if it has one.
func DurableLog(entity Entity) (segment.LogID, bool) {
	switch e := entity.(type) {
	case *Queue:
		return e.Log, e.Survives()
	case *Exchange:
		return e.Log, e.Durable && e.Log != segment.LogID{}
	}
	return segment.LogID{}, false
}
