package admin

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"

	"github.com/warrenmq/warren/internal/definitions"
	"github.com/warrenmq/warren/internal/meta"
	"github.com/warrenmq/warren/internal/stats"
)

const (
	// maxSubjects bounds those that one concern names.
	maxSubjects = 5
	// A queue is growing if it gains growthRate a second, and has at least growthFloor ready.
	growthRate, growthFloor = 1, 100
)

// troubleOrder has the names of troubles, the worst first.
var troubleOrder = []string{"down", "at_risk", "unconsumed", "growing"}

// troubles are what can be the matter with a queue. A stream keeps its messages, so it is neither unconsumed nor growing.
var troubles = map[string]func(*stats.Queue) bool{
	"down":    func(q *stats.Queue) bool { return q.State == stats.Down },
	"at_risk": isAtRisk,
	"unconsumed": func(q *stats.Queue) bool {
		return !isStream(q) && q.Depth.Ready > 0 && q.Depth.Consumers == 0
	},
	"growing": func(q *stats.Queue) bool {
		return !isStream(q) && q.Depth.ReadyRate >= growthRate && q.Depth.Ready >= growthFloor
	},
}

func isStream(q *stats.Queue) bool { return stats.TypeNamed(q.Declaration.Type) == stats.StreamQueue }

// isAtRisk reports whether a replicated queue has lost the use of a copy, so that one more failure would stop it.
func isAtRisk(q *stats.Queue) bool {
	running, synchronised := 0, 0
	for _, r := range q.Replicas {
		if r.Running {
			running++
		}
		if r.Running && r.Synchronised {
			synchronised++
		}
	}
	isDegraded := q.State != stats.Down && synchronised < len(q.Replicas)
	return isDegraded && (synchronised < 2 || 2*(running-1) <= len(q.Replicas))
}

func troubleOf(q *stats.Queue) string {
	for _, name := range troubleOrder {
		if troubles[name](q) {
			return name
		}
	}
	return ""
}

// Concern is one kind of thing that needs attention, with how many there are and the worst of them.
type Concern struct {
	Kind     string    `json:"kind"`
	Count    int       `json:"count"`
	Subjects []Subject `json:"subjects"`
}

// Subject is a node, a queue or a link. Figure says how bad it is, in a unit that goes with its concern.
type Subject struct {
	VHost  definitions.Text `json:"vhost,omitempty"`
	Name   definitions.Text `json:"name"`
	Figure float64          `json:"figure"`
	Detail definitions.Text `json:"detail,omitempty"`
}

// concerns gathers subjects by kind.
type concerns map[string][]Subject

// concernOrder has every kind, the worst first.
var concernOrder = []string{"node_down", "down", "alarm", "damage", "link_failed", "at_risk", "drained", "growing", "unconsumed", "dropped"}

func (found concerns) add(kind, vhost, name string, figure float64, detail string) {
	found[kind] = append(found[kind], Subject{definitions.Text(vhost), definitions.Text(name), figure, definitions.Text(detail)})
}

func listConcerns(c *call) error {
	found, parts := concerns{}, stats.Nodes|stats.Queues
	if c.query.flag("nodes_only") {
		parts = stats.Nodes
	} else if c.rights.has(tagMonitoring) {
		parts |= stats.Links
	}
	snapshot, usable := c.view().observe(stats.Query{Parts: parts, Raw: parts == stats.Nodes}), c.rights.usable()
	for i := range snapshot.Nodes {
		found.addNode(&snapshot.Nodes[i])
	}
	for i := range snapshot.Queues {
		if q := &snapshot.Queues[i]; c.rights.has(tagMonitoring) || usable(q.VHost) {
			found.addQueue(q)
		}
	}
	if parts.Has(stats.Links) {
		found.addLinks(snapshot.Links, c.broker.Definitions.List(meta.KindParameter), len(found["node_down"]) > 0)
	}
	listed := []Concern{}
	for _, kind := range concernOrder {
		if all := found[kind]; len(all) > 0 {
			slices.SortStableFunc(all, func(a, b Subject) int { return cmp.Compare(b.Figure, a.Figure) })
			listed = append(listed, Concern{kind, len(all), all[:min(len(all), maxSubjects)]})
		}
	}
	return reply(c.response, http.StatusOK, listed)
}

func (found concerns) addNode(n *stats.Node) {
	if !n.Running {
		found.add("node_down", "", n.Name, 0, "")
	}
	if n.MemoryAlarm {
		found.add("alarm", "", n.Name, 0, "low on memory")
	}
	if n.DiskAlarm {
		found.add("alarm", "", n.Name, 0, "low on disk")
	}
	if n.Damage > 0 {
		found.add("damage", "", n.Name, float64(n.Damage), "")
	}
	if n.Drained {
		found.add("drained", "", n.Name, 0, "")
	}
}

func (found concerns) addQueue(q *stats.Queue) {
	for _, kind := range troubleOrder {
		switch {
		case !troubles[kind](q):
		case kind == "growing":
			found.add(kind, q.VHost, q.Name, q.Depth.ReadyRate, "")
		default:
			found.add(kind, q.VHost, q.Name, float64(q.Depth.Ready), "")
		}
	}
	for i, count := range q.Exits {
		// An operator knows of what an operator did.
		if exit := stats.Exit(i); count > 0 && exit.Drops() && exit != stats.Purged && exit != stats.Removed {
			found.add("dropped", q.VHost, q.Name, float64(count), exit.String())
		}
	}
}

// addLinks also has the shovels that no node reports, while one that may have run them is down.
func (found concerns) addLinks(links []stats.Link, parameters []meta.Entity, nodeIsDown bool) {
	reported := map[meta.Key]bool{}
	for i := range links {
		l := &links[i]
		reported[parameterOf(l)] = true
		if l.State == stats.LinkTerminated && l.Error != "" || l.State == stats.LinkBlocked {
			found.add("link_failed", l.VHost, l.Name, 0, fmt.Sprintf("%s: %s", l.State, l.Error))
		}
	}
	for _, entity := range parameters {
		if p := entity.(*meta.Parameter); nodeIsDown && p.Component == definitions.Shovel && !reported[p.Key()] {
			found.add("link_failed", p.VHost, p.Name, 0, "no node in reach runs it")
		}
	}
}
