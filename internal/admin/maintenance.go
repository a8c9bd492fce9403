package admin

import (
	"context"
	"errors"
	"net/http"
	"time"
)

// Maintenance takes this node out of service, and back.
type Maintenance interface {
	// Drain returns once the clients have gone and the others have taken what they can. It names the queues that the node still serves.
	Drain(ctx context.Context, moveQueues bool) (left []string, err error)
	Revive()
}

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
	left, err := c.options.Maintenance.Drain(c.request.Context(), c.query.Get("move_queues") == "true")
	if err != nil {
		return err
	}
	return reply(c.response, http.StatusOK, Drained{c.options.NodeName, append([]string{}, left...)})
}

func reviveNode(c *call) error {
	if c.options.Maintenance == nil {
		return errNotFound
	}
	c.options.Maintenance.Revive()
	return c.response.noContent()
}
