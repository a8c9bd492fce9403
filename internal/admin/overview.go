package admin

import (
	"cmp"
	"encoding/json"
	"net/http"
	"runtime"
	"strconv"

	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/definitions"
	"github.com/warrenmq/warren/internal/meta"
	"github.com/warrenmq/warren/internal/stats"
)

// Overview is the cluster at a glance. Its sums cover the vhosts that the user may observe.
type Overview struct {
	ManagementVersion string `json:"management_version"`
	RabbitMQVersion   string `json:"rabbitmq_version"`
	ProductName       string `json:"product_name"`
	ProductVersion    string `json:"product_version"`
	// ErlangVersion and ErlangFullVersion name the Go runtime, as tools expect them to be there.
	ErlangVersion     string           `json:"erlang_version"`
	ErlangFullVersion string           `json:"erlang_full_version"`
	ClusterName       definitions.Text `json:"cluster_name"`
	Node              string           `json:"node"`
	RatesMode         string           `json:"rates_mode"`
	DisableStats      bool             `json:"disable_stats"`
	DefaultQueueType  string           `json:"default_queue_type"`
	ExchangeTypes     []ExchangeType   `json:"exchange_types"`
	MessageStats      MessageStats     `json:"message_stats"`
	QueueTotals       Depth            `json:"queue_totals"`
	ObjectTotals      ObjectTotals     `json:"object_totals"`
	Exits
	// The rest are for monitoring users.
	Churn     *Churn     `json:"churn_rates,omitzero"`
	Listeners []Listener `json:"listeners,omitzero"`
	Contexts  []Context  `json:"contexts,omitzero"`
}

// ObjectTotals counts what there is.
type ObjectTotals struct {
	Connections int `json:"connections"`
	Channels    int `json:"channels"`
	Exchanges   int `json:"exchanges"`
	Queues      int `json:"queues"`
	Consumers   int `json:"consumers"`
}

// ExchangeType is a way to route.
type ExchangeType struct {
	Name        string `json:"name"`
	Description string `json:"description"`
	Enabled     bool   `json:"enabled"`
}

var exchangeTypes = []ExchangeType{
	{"direct", "Routes by the whole routing key", true},
	{"fanout", "Routes to every binding", true},
	{"headers", "Routes by the message's headers", true},
	{"topic", "Routes by patterns of the routing key's words", true},
	{"x-consistent-hash", "Routes to one binding, chosen by a hash", true},
	{"x-delayed-message", "Routes after the delay in the x-delay header", true},
	{"x-local-random", "Routes to one bound queue on this node, at random", true},
	{"x-message-deduplication", "Routes to every binding, once for each key", true},
}

// Listener is a port that a node serves.
type Listener struct {
	Node     string `json:"node"`
	Protocol string `json:"protocol"`
	Address  string `json:"ip_address"`
	Port     int    `json:"port"`
}

// Context is a listener of this API.
type Context struct {
	Node        string `json:"node"`
	Description string `json:"description"`
	Path        string `json:"path"`
	Port        string `json:"port"`
}

// protocolName returns RabbitMQ's name for one of Warren's protocols, or for an alias.
func protocolName(name string) string {
	switch name {
	case "amqp091", "amqp0-9-1", "amqp0_9_1", "amqp10", "amqp1.0", "amqp1_0", "amqp1-0":
		return "amqp"
	case "amqps":
		return "amqp/ssl"
	case "streams":
		return "stream"
	case "cluster":
		return "clustering"
	}
	return name
}

func listenersOf(nodes ...stats.Node) ([]Listener, []Context) {
	listeners, contexts := []Listener{}, []Context{}
	for _, n := range nodes {
		for _, l := range n.Listeners {
			listeners = append(listeners, Listener{n.Name, protocolName(l.Protocol), l.Host, l.Port})
			if l.Protocol == "http" || l.Protocol == "https" {
				contexts = append(contexts, Context{n.Name, "Warren Management", "/", strconv.Itoa(l.Port)})
			}
		}
	}
	return listeners, contexts
}

func getOverview(c *call) error {
	wantsPast := c.query.wantsSamples() && c.rights.has(tagMonitoring)
	snapshot := c.view().observe(stats.Query{Parts: stats.Nodes | stats.VHosts, Past: wantsPast})
	total := snapshot.Total
	if !c.rights.has(tagMonitoring) {
		total = sumOf(snapshot.VHosts, c.rights.usable())
		own := c.view().snapshot(stats.Connections | stats.Channels)
		total.Connections, total.Channels = len(own.Connections), len(own.Channels)
	}
	overview := Overview{
		ManagementVersion: broker.RabbitMQVersion, RabbitMQVersion: broker.RabbitMQVersion, ProductName: "Warren", ProductVersion: c.options.Version,
		ErlangVersion: runtime.Version(), ErlangFullVersion: runtime.Version() + " " + runtime.GOOS + "/" + runtime.GOARCH,
		ClusterName: definitions.Text(c.broker.ClusterName()), Node: c.options.NodeName, RatesMode: "basic", DefaultQueueType: c.broker.Definitions.DefaultQueueType(),
		ExchangeTypes: exchangeTypes, MessageStats: *cmp.Or(messageStatsOf(&total.Messages), new(MessageStats)), QueueTotals: depthOf(&total.Depth),
		Exits:        exitsOf(&total.Exits),
		ObjectTotals: ObjectTotals{total.Connections, total.Channels, total.Exchanges, total.Queues, total.Consumers},
	}
	if c.rights.has(tagMonitoring) {
		overview.Churn = new(churnOf(snapshot.Nodes...))
		overview.Listeners, overview.Contexts = listenersOf(snapshot.Nodes...)
	}
	if wantsPast {
		if err := (sampled{&overview.QueueTotals, &overview.MessageStats, &snapshot.Past, stats.TotalPast}).addSamples(c.query); err != nil {
			return err
		}
	}
	return replyObject(c, overview, "")
}

func sumOf(vhosts []stats.VHost, keep func(vhost string) bool) (sum stats.VHost) {
	for _, v := range vhosts {
		if keep(v.Name) {
			sum.Add(&v)
		}
	}
	return sum
}

// ClusterName is what the operators call the cluster.
type ClusterName struct {
	Name definitions.Text `json:"name"`
}

const clusterNameParameter = "cluster_name"

func getClusterName(c *call) error {
	return reply(c.response, http.StatusOK, ClusterName{definitions.Text(c.broker.ClusterName())})
}

func putClusterName(c *call) error {
	body, err := readObject[ClusterName](c, "name")
	if err != nil {
		return err
	} else if err = checkName("a cluster's name", string(body.Name)); err != nil {
		return err
	}
	quoted, _ := json.Marshal(body.Name) // Any text can be written.
	return c.response.answerPut(false, refusal(c.broker.Definitions.Define(&meta.Parameter{Name: clusterNameParameter, JSON: string(quoted)})))
}
