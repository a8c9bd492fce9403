// Package meta is the broker's declarations: a deterministic state machine,
// and the log that keeps it.
//
// The state is a set of entities, each with a key and the keys it depends on.
// Applying a change reads no clock and no map order, and cannot fail: one that
// no longer makes sense, such as a binding to a queue that has gone, does
// nothing. So any ordered log of changes can drive it.
package meta

import (
	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/segment"
)

// Kind is a type of entity. The values are stored.
type Kind uint8

// The kinds.
const (
	KindVHost Kind = iota + 1
	KindUser
	KindPermission
	KindTopicPermission
	KindParameter
	KindExchange
	KindQueue
	KindBinding
	KindTombstone
	KindNode
	KindDeparted
	KindProgress
	KindPlacement
	KindProposal
	kinds
)

// dependencyOrder has each kind after those that it may depend on.
var dependencyOrder = [...]Kind{
	KindProgress, KindDeparted, KindNode, KindProposal, KindVHost, KindUser, KindPermission, KindTopicPermission,
	KindParameter, KindExchange, KindQueue, KindPlacement, KindBinding, KindTombstone,
}

// replaceable reports whether Put changes an entity that is already there.
func (k Kind) replaceable() bool { return k < KindExchange || k > KindTombstone }

// Key identifies an entity.
type Key struct {
	Kind                Kind
	VHost, Name, Detail string
}

// Entity is one declaration. It never changes once applied.
type Entity interface {
	Key() Key
	// Parents are the entities that must exist for it to exist.
	Parents() []Key
	fields(c *codec)
}

func newEntity(kind Kind) Entity {
	switch kind {
	case KindVHost:
		return new(VHost)
	case KindUser:
		return new(User)
	case KindPermission:
		return new(Permission)
	case KindTopicPermission:
		return new(TopicPermission)
	case KindParameter:
		return new(Parameter)
	case KindExchange:
		return new(Exchange)
	case KindQueue:
		return new(Queue)
	case KindBinding:
		return new(Binding)
	case KindTombstone:
		return new(Tombstone)
	case KindNode:
		return new(Node)
	case KindDeparted:
		return new(Departed)
	case KindProgress:
		return new(Progress)
	case KindPlacement:
		return new(Placement)
	case KindProposal:
		return new(Proposal)

	}
	return nil
}

// KindOf is an entity's kind. It is cheaper than building its key.
func KindOf(entity Entity) Kind {
	if _, isBinding := entity.(*Binding); isBinding {
		return KindBinding
	}
	return entity.Key().Kind
}

// VHostKey is a virtual host's key.
func VHostKey(name string) Key { return Key{Kind: KindVHost, Name: name} }

// UserKey is a user's key.
func UserKey(name string) Key { return Key{Kind: KindUser, Name: name} }

// ExchangeKey is an exchange's key.
func ExchangeKey(vhost, name string) Key { return Key{Kind: KindExchange, VHost: vhost, Name: name} }

// QueueKey is a queue's key.
func QueueKey(vhost, name string) Key { return Key{Kind: KindQueue, VHost: vhost, Name: name} }

// VHost is a virtual host.
type VHost struct {
	Name, Description, DefaultQueueType string
	Tags                                []string
}

// Key implements Entity.
func (v *VHost) Key() Key { return VHostKey(v.Name) }

// Parents implements Entity.
func (*VHost) Parents() []Key { return nil }

func (v *VHost) fields(c *codec) {
	c.text(&v.Name, &v.Description, &v.DefaultQueueType)
	c.list(&v.Tags)
}

// User is a login.
type User struct {
	Name string
	// PasswordHash is RabbitMQ's: base64 of a salt and a digest. Empty means no password.
	PasswordHash, HashingAlgorithm string
	Tags                           []string
	// Limits may hold the integers max-connections and max-channels.
	Limits wire.Table
}

// Key implements Entity.
func (u *User) Key() Key { return UserKey(u.Name) }

// Parents implements Entity.
func (*User) Parents() []Key { return nil }

func (u *User) fields(c *codec) {
	c.text(&u.Name, &u.PasswordHash, &u.HashingAlgorithm)
	c.list(&u.Tags)
	c.table(&u.Limits)
}

// Permission gives a user a virtual host, with a pattern for each kind of access.
type Permission struct{ VHost, User, Configure, Write, Read string }

// Key implements Entity.
func (p *Permission) Key() Key { return Key{Kind: KindPermission, VHost: p.VHost, Name: p.User} }

// Parents implements Entity.
func (p *Permission) Parents() []Key { return []Key{VHostKey(p.VHost), UserKey(p.User)} }

func (p *Permission) fields(c *codec) { c.text(&p.VHost, &p.User, &p.Configure, &p.Write, &p.Read) }

// TopicPermission limits the routing keys that a user may use on a topic exchange.
type TopicPermission struct{ VHost, User, Exchange, Write, Read string }

// Key implements Entity.
func (p *TopicPermission) Key() Key { return Key{KindTopicPermission, p.VHost, p.User, p.Exchange} }

// Parents implements Entity.
func (p *TopicPermission) Parents() []Key { return []Key{VHostKey(p.VHost), UserKey(p.User)} }

func (p *TopicPermission) fields(c *codec) { c.text(&p.VHost, &p.User, &p.Exchange, &p.Write, &p.Read) }

// Components of parameters that the broker acts on.
const (
	PolicyComponent         = "policy"
	OperatorPolicyComponent = "operator_policy"
	VHostLimitsComponent    = "vhost-limits"
)

// Parameter is a named JSON value, as RabbitMQ keeps policies, limits and links.
// A global one has no virtual host and no component.
type Parameter struct {
	VHost, Component, Name, JSON string
	// User set it, and a link that it defines has that user's permissions. Empty stands for the operator.
	User string
}

// Key implements Entity.
func (p *Parameter) Key() Key { return Key{KindParameter, p.VHost, p.Name, p.Component} }

// Parents implements Entity.
func (p *Parameter) Parents() []Key {
	if p.Component == "" {
		return nil
	}
	return []Key{VHostKey(p.VHost)}
}

func (p *Parameter) fields(c *codec) { c.text(&p.VHost, &p.Component, &p.Name, &p.JSON, &p.User) }

// Exchange is an exchange other than the default one.
type Exchange struct {
	VHost, Name, Type             string
	Durable, AutoDelete, Internal bool
	Arguments                     wire.Table
	// Log holds the pending messages of an exchange that delays, and is zero for others.
	Log segment.LogID
	// Node is where a durable one's log began, in a cluster.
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
	// Owner is the connection that has it exclusively, or empty.
	Owner               string
	Durable, AutoDelete bool
	Arguments           wire.Table
	Log                 segment.LogID
	// Node has its messages, in a cluster, until it has a Placement. Boot is that node's run, for a queue that ends with it.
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
	Arguments                              wire.Table
}

// Key implements Entity. The arguments count, in any order and at any integer width.
func (b *Binding) Key() Key {
	sorted := *b
	sorted.VHost, sorted.Source, sorted.Arguments = "", "", b.Arguments.Sorted()
	for i, field := range sorted.Arguments {
		if n, isInteger := field.Value.AsInt(); isInteger {
			sorted.Arguments[i].Value = wire.Int64(n)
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
	// Node has the files, in a cluster.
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
