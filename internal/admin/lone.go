package admin

import (
	"fmt"

	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/cluster"
	"github.com/warrenmq/warren/internal/meta"
)

const onItsOwn = "this node is on its own: it was started without --cluster-listen"

// loneNode is the Membership and the Replication of a node that has no cluster port.
type loneNode struct {
	name   string
	broker *broker.Broker
}

func (n loneNode) Status() cluster.Status {
	self := cluster.Member{Name: n.name, Type: "disc", Running: true, Votes: true, Queues: len(n.broker.Definitions.List(meta.KindQueue)), Alarm: n.broker.OwnAlarm()}
	return cluster.Status{Node: n.name, Leader: n.name, Members: []cluster.Member{self}, Majority: true, Current: true}
}

func (n loneNode) Replicas(key meta.Key) (cluster.Replicas, error) {
	self := cluster.Replica{Node: n.name, Running: true, Votes: true, Synchronised: true}
	r := cluster.Replicas{VHost: key.VHost, Name: key.Name, Type: "exchange", Leader: n.name, Members: []cluster.Replica{self}, Wanted: 1, Note: onItsOwn}
	if q, isQueue := n.broker.Definitions.Lookup(key).(*meta.Queue); isQueue {
		r.Type = q.Type
	}
	return r, nil
}

// With one copy of everything, there is nothing to list, sync or move.

func (loneNode) AllReplicas() []cluster.Replicas  { return nil }
func (loneNode) SyncMirrors(meta.Key, bool) error { return nil }
func (loneNode) Rebalance() (int, error)          { return 0, nil }

func (n loneNode) Remove(name string, _ bool) error            { return n.refuse(name) }
func (n loneNode) Forget(name string) error                    { return n.refuse(name) }
func (n loneNode) SetType(name string, _ bool) error           { return n.refuse(name) }
func (n loneNode) AddReplica(_ meta.Key, name string) error    { return n.refuse(name) }
func (n loneNode) RemoveReplica(_ meta.Key, name string) error { return n.refuse(name) }
func (n loneNode) MoveLeader(_ meta.Key, name string) error    { return n.refuse(name) }
func (n loneNode) MoveQueue(_ meta.Key, name string) error     { return n.refuse(name) }
func (n loneNode) RecoverQueue(_ meta.Key, name string) error  { return n.refuse(name) }

func (n loneNode) refuse(name string) error {
	if name != n.name && name != "" {
		return fmt.Errorf("%w: %q", cluster.ErrNoSuchNode, name)
	}
	return &cluster.RefusedError{Reason: onItsOwn}
}
