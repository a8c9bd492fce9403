package broker

import (
	"bytes"
	"errors"
	"slices"
	"time"

	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/meta"
	"github.com/warrenmq/warren/internal/queue"
)

// noClient stands behind a session that has no connection.
type noClient struct{}

func (noClient) Disconnect(*wire.Error) {}
func (noClient) AlarmChanged()          {}

// Serving returns why the node takes no clients now, or nil.
func (b *Broker) Serving() error {
	switch {
	case b.stopping.Load():
		return ErrStopping()
	case b.cluster != nil && b.cluster.Paused():
		return errPaused()
	}
	return nil
}

// Operate returns a session with a user's permissions, for one management
// request. It counts against no connection limit, so that an operator can work
// in a virtual host that admits no clients. It must not declare exclusive
// queues or subscribe, and is not closed.
func (b *Broker) Operate(userName, vhostName string) (*Session, error) {
	if err := b.Serving(); err != nil {
		return nil, err
	}
	b.mu.RLock()
	defer b.mu.RUnlock()
	u, v := b.users[userName], b.vhosts[vhostName]
	if v == nil {
		return nil, wire.Errorf(wire.NotFound, "vhost_not_found")
	} else if u == nil || u.access[vhostName] == nil {
		return nil, wire.Errorf(wire.AccessRefused, "access to vhost '%s' refused for user '%s'", vhostName, userName)
	}
	return &Session{broker: b, id: GenerateName(""), user: u, vhost: v, client: noClient{}}, nil
}

// DeclareQueueOn is DeclareQueue for a named, shared queue that, if it is new,
// starts on the node with a name. A broker on its own ignores the node.
func (s *Session) DeclareQueueOn(m *wire.QueueDeclare, node string) error {
	r := queueNamed(s.vhost.name, cleanName(m.Queue))
	err := r.checkUnreserved()
	if err == nil && node != "" && s.broker.cluster != nil {
		err = s.createQueueOn(r, m, node)
	}
	if err == nil {
		_, err = s.DeclareQueue(m)
	}
	return err
}

func (s *Session) createQueueOn(r resource, m *wire.QueueDeclare, node string) error {
	b := s.broker
	b.meta.Lock()
	defer b.meta.Unlock()
	if err := s.check(configure, r); err != nil || s.vhost.queues[r.name] != nil {
		return err
	}
	running := append(b.cluster.Peers(), b.self)
	i := slices.IndexFunc(running, func(run Incarnation) bool {
		member, known := b.meta.Get(meta.NodeKey(run.Node)).(*meta.Node)
		return known && member.Name == node
	})
	if i < 0 {
		return wire.Errorf(wire.PreconditionFailed, "Node %s could not be contacted", node)
	}
	wanted := &meta.Queue{VHost: r.vhost, Name: r.name, Durable: m.Durable, AutoDelete: m.AutoDelete, Arguments: m.Arguments, Node: running[i].Node}
	if !wanted.Survives() {
		wanted.Boot = running[i].Boot
	}
	if err := s.checkCreation(r, wanted); err != nil {
		return err
	}
	return r.explain(b.declare(false, meta.Change{Op: meta.Declare, Entity: wanted}))
}

// Probe passes a message through a queue of its own in the session's virtual
// host, and deletes the queue. It needs no permission on any resource.
func (s *Session) Probe() error {
	probe := s.broker.openProbe(s.vhost)
	defer probe.Close()
	declared, err := probe.DeclareQueue(&wire.QueueDeclare{Exclusive: true})
	if err != nil {
		return err
	}
	sent := message.Message{Time: time.Now().UnixMilli(), RoutingKey: []byte(declared.Queue), Properties: new(message.Properties).Append(nil), Body: []byte(probe.id)}
	publisher := probe.NewPublisher()
	_, err = publisher.Publish(&sent)
	if publisher.Flush(); err != nil {
		return err
	}
	var returned bool
	_, err = probe.Get(declared.Queue, true, func(_ *Queue, d *queue.Delivery, _ int) { returned = bytes.Equal(d.Body, []byte(probe.id)) })
	if err == nil && !returned {
		return errors.New("the test message did not come back")
	}
	return err
}

// openProbe returns a session that may do anything in a virtual host.
func (b *Broker) openProbe(v *vhost) *Session {
	all := permissionPattern(".*")
	u := &user{definition: new(meta.User), access: map[string]*rights{v.name: {all, all, all}}, connections: 1}
	s := &Session{broker: b, id: GenerateName(""), user: u, vhost: v, client: noClient{}, exclusive: map[*Queue]struct{}{}}
	b.meta.Lock()
	defer b.meta.Unlock()
	b.sessions[s.id] = s
	v.connections++
	return s
}
