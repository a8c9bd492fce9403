package admin

import (
	"fmt"
	"net/http"
	"strconv"

	"github.com/warrenmq/warren/internal/cluster"
)

// Membership is what the API uses of a [cluster.Admin].
type Membership interface {
	Status() cluster.Status
	Remove(name string, force bool) error
	Forget(name string) error
	SetType(name string, ram bool) error
}

// ClusterStatus is the cluster as the node that answers sees it.
type ClusterStatus struct {
	// Clustered is false for a node on its own, which is then the one member.
	Clustered bool `json:"clustered"`
	cluster.Status
}

// NodeType is the body that changes a node's type.
type NodeType struct {
	Type string `json:"type"`
}

func getCluster(c *call) error {
	_, alone := c.options.Cluster.(loneNode)
	return reply(c.response, http.StatusOK, ClusterStatus{!alone, c.options.Cluster.Status()})
}

func removeNode(c *call) (err error) {
	var force bool
	if query := c.request.URL.Query(); query.Has("force") {
		if force, err = strconv.ParseBool(query.Get("force")); err != nil {
			return badRequest("force is true or false")
		}
	}
	if err = c.options.Cluster.Remove(c.path.name, force); err != nil {
		return err
	}
	return c.response.noContent()
}

func forgetNode(c *call) error {
	if err := c.options.Cluster.Forget(c.path.name); err != nil {
		return err
	}
	return c.response.noContent()
}

func setNodeType(c *call) error {
	wanted, err := readObject[NodeType](c, "type")
	if err != nil {
		return err
	}
	if wanted.Type != "ram" && wanted.Type != "disc" && wanted.Type != "disk" {
		return badRequest(fmt.Sprintf("a node's type is disc or ram, not %.40q", wanted.Type))
	}
	if err = c.options.Cluster.SetType(c.path.name, wanted.Type == "ram"); err != nil {
		return err
	}
	return c.response.noContent()
}
