package admin

import (
	"slices"
	"strconv"
	"strings"

	"github.com/warrenmq/warren/internal/stats"
)

// Node is a member of the cluster. The figures of one that is not running are zero.
type Node struct {
	Name string `json:"name"`
	// Type is disc or ram.
	Type        string `json:"type"`
	Running     bool   `json:"running"`
	MemoryAlarm bool   `json:"mem_alarm"`
	DiskAlarm   bool   `json:"disk_free_alarm"`
	// Version is Warren's.
	Version string `json:"product_version"`
	// Uptime is in milliseconds.
	Uptime           int64  `json:"uptime"`
	PID              string `json:"os_pid"`
	Processors       int    `json:"processors"`
	Goroutines       int    `json:"proc_used"`
	MemoryUsed       int64  `json:"mem_used"`
	MemoryLimit      int64  `json:"mem_limit"`
	DiskFree         int64  `json:"disk_free"`
	DiskFreeLimit    int64  `json:"disk_free_limit"`
	DescriptorsUsed  int    `json:"fd_used"`
	DescriptorsLimit int    `json:"fd_total"`
	SocketsUsed      int    `json:"sockets_used"`
	SocketsLimit     int    `json:"sockets_total"`
	// Partitions is always empty: a minority changes nothing, so the metadata never splits.
	Partitions    []string       `json:"partitions"`
	RatesMode     string         `json:"rates_mode"`
	ExchangeTypes []ExchangeType `json:"exchange_types"`
	Contexts      []Context      `json:"contexts"`
	// Damage counts what it has found damaged or lost since it started.
	Damage       int      `json:"damage_findings"`
	BeingDrained bool     `json:"being_drained"`
	Plugins      []string `json:"enabled_plugins"`
	Churn
}

// builtInPlugins are those of RabbitMQ whose features Warren has.
var builtInPlugins = []string{
	"rabbitmq_consistent_hash_exchange", "rabbitmq_delayed_message_exchange", "rabbitmq_federation", "rabbitmq_federation_management",
	"rabbitmq_management", "rabbitmq_prometheus", "rabbitmq_shovel", "rabbitmq_shovel_management",
}

func describeNode(n *stats.Node) Node {
	node := Node{
		Name: n.Name, Type: "disc", Running: n.Running, MemoryAlarm: n.MemoryAlarm, DiskAlarm: n.DiskAlarm, BeingDrained: n.Drained, Damage: n.Damage, Version: n.Version,
		Uptime: n.Uptime.Milliseconds(), PID: strconv.Itoa(n.Process.ID), Processors: n.Process.Processors, Goroutines: n.Process.Goroutines,
		MemoryUsed: n.MemoryUsed, MemoryLimit: n.MemoryLimit, DiskFree: n.DiskFree, DiskFreeLimit: n.DiskFreeLimit,
		DescriptorsUsed: n.DescriptorsUsed, DescriptorsLimit: n.DescriptorsLimit, SocketsUsed: n.Sockets, SocketsLimit: n.DescriptorsLimit,
		Partitions: []string{}, RatesMode: "basic", ExchangeTypes: exchangeTypes, Plugins: builtInPlugins, Churn: churnOf(*n),
	}
	if _, node.Contexts = listenersOf(*n); n.RAM {
		node.Type = "ram"
	}
	return node
}

func findNodes(c *call) []Node {
	nodes := rowsOf(c.view().snapshot(stats.Nodes).Nodes, func(n *stats.Node) bool { return fits(c.path.name, n.Name) }, describeNode)
	slices.SortFunc(nodes, func(a, b Node) int { return strings.Compare(a.Name, b.Name) })
	return nodes
}

func listNodes(c *call) error { return replyList(c, findNodes(c), "") }

func getNode(c *call) error { return replyFirst(c, findNodes(c), "") }
