package admin

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/warrenmq/warren/internal/cluster"
)

// Maintenance takes a node out of service, or back. A drain returns once the clients have gone
// and the others have taken what they can. It names the queues that the node still serves.
type Maintenance func(ctx context.Context, order cluster.MaintenanceOrder) (left []string, err error)

// Drained is what a drain has left on a node.
type Drained struct {
	Node string   `json:"node"`
	Left []string `json:"still_served"`
}

func drainNode(c *call) error {
	if c.options.Maintenance == nil {
		return errNotFound
	}
	// To move a backlog may take longer than a request usually has.
	controller := http.NewResponseController(c.response.writer)
	if err := errors.Join(controller.SetReadDeadline(time.Time{}), controller.SetWriteDeadline(time.Time{})); err != nil {
		return err
	}
	order := cluster.MaintenanceOrder{Node: c.chosenNode(), Drain: true, MoveQueues: c.query.flag("move_queues")}
	left, err := c.options.Maintenance(c.request.Context(), order)
	if err != nil {
		return err
	}
	return reply(c.response, http.StatusOK, Drained{order.Node, append([]string{}, left...)})
}

func reviveNode(c *call) error {
	if c.options.Maintenance == nil {
		return errNotFound
	}
	_, err := c.options.Maintenance(c.request.Context(), cluster.MaintenanceOrder{Node: c.chosenNode()})
	return c.response.answerPut(false, err)
}

func (c *call) chosenNode() string { return cmp.Or(c.query.Get("node"), c.options.NodeName) }
