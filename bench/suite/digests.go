package suite

// digests has the tables of BENCHMARKS.md, by the names in their markers.
var digests = map[string]digest{
	"machine": listOf(
		excerpt{scenario: "limits", rows: "^One fdatasync", label: "One fdatasync"},
		excerpt{scenario: "limits", rows: "64 MiB at a time", label: "Overwriting 64 MiB, and an fdatasync"},
		excerpt{scenario: "limits", rows: "^Loopback round trip", label: "A loopback round trip"},
	),
	"one-queue": tableOf("One node", excerpt{scenario: "throughput", table: "^Rate$"}),
	"shapes": tableOf("One node",
		excerpt{scenario: "shapes", table: "^Rate$"},
		excerpt{scenario: "queues", table: "^Rate$", rows: "^.* queues$", label: "$0, 1,000 in flight"},
	),
	"replicated": tableOf("Three replicas", excerpt{scenario: "replicated", table: "^Rate$"}),
	"cluster": tableOf("",
		excerpt{scenario: "cluster", table: "^Rate$", rows: "^.*", label: "Through another node: $0"},
		excerpt{scenario: "cluster", table: "^Declarations$"},
		excerpt{scenario: "replicated", table: "^Declarations$"},
	),
	"latency": latencies,
	"backlog": tableOf("", excerpt{
		scenario: "backlog", table: "^$",
		rows: "^(Fill|Anonymous memory, peak.*|Backlog's rate.*|First delivery after kill -9|Drain.*)$",
	}),
	"backlog-peers": tableOf("1,000,000 queued", excerpt{scenario: "backlog", table: "peers$", rows: "^(Anonymous|First)"}),
	"holes":         tableOf("", excerpt{scenario: "holes"}),
	"protocols":     tableOf("Three replicas", excerpt{scenario: "protocols", table: "^Rate$"}),
	"streams":       tableOf("Three replicas", excerpt{scenario: "streams", table: "^Rate$"}),
	"history": listOf(
		excerpt{scenario: "protocols", table: "^Against the disk", rows: "1 KiB", columns: "share", label: "Stream protocol, three replicas, 1 KiB: share of the disk's limit"},
		excerpt{scenario: "deepstream", rows: "^Anonymous memory, peak while filling|^First delivery", label: "A stream of 100 million: anonymous memory; first delivery after kill -9"},
		excerpt{scenario: "deepstream", rows: "^Slowest seek", label: "The slowest of 20 seeks to a time, after that"},
		excerpt{scenario: "deepstream", rows: "readers", label: "100 readers at 1,000 a second: their total; the publisher's rate against none; anonymous memory"},
		excerpt{scenario: "history", rows: "^With history, against", label: "A queue with `keep-acked`, against one without: 16 B; 1 KiB"},
		excerpt{scenario: "history", rows: "^Replay", columns: "^16 B", label: "Replaying a million"},
	),
	"work":     tableOf("16 B, 1,000 in flight", excerpt{scenario: "work", table: "^Rate$"}),
	"deepwork": tableOf("", excerpt{scenario: "deepwork"}),
	"large": listOf(
		excerpt{scenario: "throughput", table: "^Against the disk", rows: "^(64 KiB|1 MiB).*flight$", columns: "share", label: "Share of the disk's limit while consuming: 64 KiB; 1 MiB"},
		excerpt{scenario: "large", rows: "^Fan-out", label: "1 MiB to 100 queues, written against the bodies once: one node; three"},
		excerpt{scenario: "large", rows: "^100 MiB bodies: peak", label: "100 MiB bodies: a node's peak memory, anonymous; resident"},
		excerpt{scenario: "large", rows: "^Longest", label: "Meanwhile, the longest 16 B confirm; the longest fdatasync of another process"},
	),
	"failures": listOf(
		excerpt{scenario: "failover", rows: "^Gap after (kill -9|a graceful stop|SIGSTOP)$", columns: "^10", label: "Longest confirm when the leader is killed; stopped; hung"},
		excerpt{scenario: "failover", rows: "^Restart after kill -9, until it is in step", columns: "^10", label: "The killed node, from its start until it is in step"},
	),
	"costs": listOf(
		excerpt{scenario: "idle", rows: "^(Boot|Resident memory, idle|CPU)", columns: "^Queues with", label: "100,000 idle queues with a message each: boot; memory; CPU"},
		excerpt{scenario: "idle", rows: "^(CPU|Resident memory for each)", columns: "^Connections", label: "10,000 idle connections with heartbeats: CPU; memory for each"},
	),
	"losses": losses,
}
