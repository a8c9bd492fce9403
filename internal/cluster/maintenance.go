package cluster

import (
	"context"

	"github.com/warrenmq/warren/internal/mesh"
)

// MaintenanceOrder has the node with a name drain, or else revive.
type MaintenanceOrder struct {
	Node              string
	Drain, MoveQueues bool
}

var maintenanceCall = mesh.Procedure[MaintenanceOrder, []string]{Name: "cluster.maintain", Lane: mesh.Bulk}

// ObeyWith has the orders that other nodes pass on carried out.
func (o *Observer) ObeyWith(obey func(MaintenanceOrder) (left []string, err error)) {
	o.obey.Store(&obey)
}

func (o *Observer) handleOrder(_ string, order MaintenanceOrder) ([]string, error) {
	obey := o.obey.Load()
	if obey == nil {
		return nil, errStarting
	}
	return (*obey)(order)
}

// PassOn sends an order to its node, and returns the queues that a drain has left there.
func (o *Observer) PassOn(ctx context.Context, order MaintenanceOrder) (left []string, err error) {
	for id, member := range o.Members() {
		if member.Name != order.Node {
			continue
		}
		if left, err = maintenanceCall.Call(ctx, o.peers.To(id), order); err != nil {
			return nil, &RefusedError{Reason: "node " + order.Node + " did not finish: " + err.Error()}
		}
		return left, nil
	}
	return nil, ErrNoSuchNode
}
