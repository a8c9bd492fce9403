package admin

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"reflect"

	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/definitions"
	"github.com/warrenmq/warren/internal/meta"
	"github.com/warrenmq/warren/internal/stats"
)

const plainVHost = "name,description,tags,default_queue_type,metadata,protected_from_deletion,tracing,cluster_state"

// VHost is a virtual host, with its sums.
type VHost struct {
	definitions.VHost
	Protected bool `json:"protected_from_deletion"`
	Tracing   bool `json:"tracing"`
	// InheritsType says that its default queue type is the node's, and not one of its own.
	InheritsType bool         `json:"inherits_queue_type"`
	Totals       ObjectTotals `json:"object_totals"`
	// ClusterState is running or nodedown for each node.
	ClusterState map[string]string `json:"cluster_state"`
	Depth
	Traffic
	MessageStats *MessageStats `json:"message_stats,omitzero"`
}

// findVHosts returns those that the path names and the user may observe.
func findVHosts(c *call) (rows []VHost) {
	snapshot, states := c.view().snapshot(stats.VHosts|stats.Nodes), map[string]string{}
	for _, n := range snapshot.Nodes {
		if states[n.Name] = "running"; !n.Running {
			states[n.Name] = "nodedown"
		}
	}
	for _, s := range snapshot.VHosts {
		if v, declared := c.broker.Definitions.Lookup(meta.VHostKey(s.Name)).(*meta.VHost); declared && c.rights.mayObserve(s.Name) {
			effective := *v
			effective.DefaultQueueType = cmp.Or(v.DefaultQueueType, c.broker.Definitions.DefaultQueueType())
			rows = append(rows, VHost{
				VHost: definitions.VHostOf(&effective), Protected: v.Protected, InheritsType: v.DefaultQueueType == "",
				Totals: ObjectTotals{s.Connections, s.Channels, s.Exchanges, s.Queues, s.Consumers}, Tracing: c.broker.IsTracing(s.Name), ClusterState: states, Depth: depthOf(&s.Depth),
				Traffic: trafficOf(s.ReceivedBytes, s.SentBytes), MessageStats: messageStatsOf(&s.Messages),
			})
		}
	}
	return rows
}

func listVHosts(c *call) error { return replyList(c, findVHosts(c), plainVHost) }

func getVHost(c *call) error {
	c.showVersion(meta.VHostKey(c.path.vhost))
	return replyFirst(c, findVHosts(c), plainVHost)
}

// startVHost has nothing to start, as a vhost runs on every node that does. It says whether this one does.
func startVHost(c *call) error {
	found := findNodes(c)
	if c.vhostMissing() || len(found) == 0 {
		return errNotFound
	} else if !found[0].Running {
		return badRequest("Node " + found[0].Name + " could not be contacted")
	}
	return c.response.noContent()
}

// Tracing is the part of a virtual host that is this node's alone, and is not stored.
type Tracing struct {
	On *bool `json:"tracing"`
}

// putVHost gives a new virtual host's creator every permission in it, as RabbitMQ does. It never lifts a protection.
func putVHost(c *call) error {
	entry, err := readObject[struct {
		definitions.VHost
		Tracing
	}](c)
	if err != nil {
		return err
	}
	if entry.On != nil {
		defer c.broker.SetTracing(c.path.vhost, *entry.On)
		if !c.vhostMissing() && reflect.ValueOf(entry.VHost).IsZero() {
			return c.response.noContent() // A body with nothing else leaves the rest as it is.
		}
	}
	entry.Name = definitions.Text(c.path.vhost)
	vhost := entry.Entity()
	if !c.vhostMissing() {
		return c.response.answerPut(define(c, vhost, func(present meta.Entity) { vhost.Protected = vhost.Protected || present.(*meta.VHost).Protected }))
	}
	if err = c.checkVersion(nil); err != nil {
		return err
	}
	if !c.rights.principal.IsStored() {
		return c.response.answerPut(true, refusal(c.broker.Definitions.Define(vhost)))
	}
	creator := &meta.Permission{VHost: c.path.vhost, User: c.rights.principal.Name, Configure: ".*", Write: ".*", Read: ".*"}
	return c.response.answerPut(true, refusal(c.broker.Definitions.Define(vhost, creator)))
}

func deleteVHost(c *call) error {
	err := undefine(c, meta.VHostKey(c.path.vhost))
	if errors.Is(err, broker.ErrProtected) {
		return &Error{http.StatusPreconditionFailed, "precondition_failed", fmt.Sprintf("Refusing to delete virtual host '%s' because %v", c.path.vhost, err)}
	}
	return err
}

// protectVHost serves the routes that turn the protection from deletion on and off.
func protectVHost(protected bool) func(*call) error {
	return func(c *call) error {
		return c.response.answerPut(false, c.broker.Definitions.Update(meta.VHostKey(c.path.vhost), func(present meta.Entity) (meta.Entity, error) {
			if present == nil {
				return nil, errVHostNotFound
			}
			vhost := *present.(*meta.VHost)
			vhost.Protected = protected
			return &vhost, nil
		}))
	}
}
