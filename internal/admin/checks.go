package admin

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/warrenmq/warren/internal/cluster"
	"github.com/warrenmq/warren/internal/definitions"
	"github.com/warrenmq/warren/internal/stats"
)

// Certificate is the one that a TLS listener presents.
type Certificate struct {
	Protocol  string    `json:"protocol"`
	ExpiresAt time.Time `json:"certificate_expires_on"`
}

// CriticalQueue is down, or would stop if this node did.
type CriticalQueue struct {
	Name  definitions.Text `json:"name"`
	VHost definitions.Text `json:"virtual_host"`
	Type  string           `json:"type"`
}

func ownNode(c *call) stats.Node {
	for _, n := range c.options.Stats.Snapshot(c.request.Context(), stats.Query{Parts: stats.Nodes, Local: true}).Nodes {
		if n.Name == c.options.NodeName {
			return n
		}
	}
	return stats.Node{}
}

func checkAliveness(c *call) error {
	if c.vhostMissing() {
		return errNotFound
	}
	session, err := c.session()
	if err != nil {
		return err
	}
	return c.response.answerCheck(healthOf(session.Probe()))
}

// checkServing also checks the vhosts, which are up whenever their node serves.
func checkServing(c *call) error { return c.response.answerCheck(healthOf(c.broker.Serving())) }

func checkInService(c *call) error { return c.response.answerCheck(healthOf(c.broker.InService())) }

func checkReady(c *call) error {
	if err := c.broker.InService(); err != nil {
		return c.response.answerCheck(healthOf(err))
	}
	if !slices.ContainsFunc(ownNode(c).Listeners, func(l stats.Listener) bool { return strings.HasPrefix(l.Protocol, "amqp") }) {
		return c.response.answerCheck(Health{Reason: "this node has no AMQP listener"})
	}
	return checkConnectionLimit(c)
}

func checkConnectionLimit(c *call) error {
	var health Health
	if limit := c.options.MaxConnections; limit > 0 && ownNode(c).Sockets >= limit {
		health.Reason = fmt.Sprintf("node connection limit (%d) is reached", limit)
	}
	return c.response.answerCheck(health)
}

func checkMetadata(c *call) error {
	var health Health
	if !c.options.Cluster.Status().Current {
		health.Reason = "this node may not have the latest metadata"
	}
	return c.response.answerCheck(health)
}

func checkPort(c *call) error {
	port, err := strconv.ParseUint(c.path.name, 10, 16)
	if err != nil {
		return badRequest("Invalid port")
	}
	ports := []int{}
	for _, l := range ownNode(c).Listeners {
		if ports = append(ports, l.Port); l.Port == int(port) {
			return c.response.answerCheck(Health{Port: l.Port})
		}
	}
	return c.response.answerCheck(Health{Reason: "No active listener", Ports: ports, Missing: strconv.AppendUint(nil, port, 10)})
}

func checkProtocols(c *call) error {
	var health Health
	for _, l := range ownNode(c).Listeners {
		health.Protocols = append(health.Protocols, protocolName(l.Protocol))
	}
	slices.Sort(health.Protocols)
	health.Protocols = slices.Compact(health.Protocols)
	missing := slices.DeleteFunc(strings.Split(strings.ToLower(c.path.name), ","), func(name string) bool {
		return slices.Contains(health.Protocols, protocolName(name))
	})
	if len(missing) > 0 {
		health.Reason = "No active listener"
		health.Missing, _ = definitions.Tags(missing).MarshalJSON() // Strings can always be encoded.
		if !strings.Contains(c.path.name, ",") {
			health.Missing, _ = json.Marshal(missing[0]) // RabbitMQ 3 wrote one name, and rabbit-hole reads nothing else.
		}
	}
	return c.response.answerCheck(health)
}

var daysInUnit = map[string]int{"days": 1, "weeks": 7, "months": 30, "years": 365}

func checkCertificates(c *call) error {
	within, err := strconv.ParseUint(c.path.key, 10, 16)
	if err != nil {
		return badRequest("the time is a whole number up to 65535")
	} else if daysInUnit[c.path.name] == 0 {
		return badRequest("Time unit not recognised. Supported units: days, weeks, months, years.")
	}
	var health Health
	horizon := time.Now().AddDate(0, 0, int(within)*daysInUnit[c.path.name])
	for _, certificate := range c.options.Certificates() {
		if certificate.ExpiresAt.Before(horizon) {
			health.Reason, health.Expiring = "Certificates expiring", append(health.Expiring, certificate)
		}
	}
	return c.response.answerCheck(health)
}

// checkCritical fails if stopping this node would stop a replicated log of one of some types.
func checkCritical(types ...string) func(*call) error {
	return func(c *call) error {
		var health Health
		for _, r := range c.options.Replication.AllReplicas() {
			if !slices.Contains(types, r.Type) || !dependsOn(r.Members, c.options.NodeName) {
				continue
			}
			health.Reason = "there are queues that would lose their majority or their only synchronised replica if this node stopped"
			if c.rights.mayObserve(r.VHost) {
				health.Queues = append(health.Queues, CriticalQueue{definitions.Text(r.Name), definitions.Text(r.VHost), r.Type})
			}
		}
		return c.response.answerCheck(health)
	}
}

// dependsOn reports whether a node votes, and the other voters could not go on without it.
func dependsOn(members []cluster.Replica, node string) bool {
	var voters, others int
	var votes, hasHeir bool
	for _, m := range members {
		if !m.Votes {
			continue
		}
		if voters++; m.Node == node {
			votes = true
		} else if m.Running {
			others, hasHeir = others+1, hasHeir || m.Synchronised
		}
	}
	return votes && (2*others <= voters || !hasHeir)
}
