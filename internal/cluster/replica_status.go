package cluster

// Replicas is where a durable queue's messages are, or a delaying exchange's.
type Replicas struct {
	VHost string `json:"vhost"`
	Name  string `json:"name"`
	// Type is classic, quorum or exchange.
	Type string `json:"type"`
	// Leader is the node that serves it, if any does.
	Leader string `json:"leader"`
	// Term rises with each election.
	Term    uint64    `json:"term"`
	Members []Replica `json:"members"`
	// Wanted is the number of copies that its arguments and its policy lead to.
	Wanted int `json:"wanted"`
	// Survives is how many more nodes may fail now, whichever they are, while it goes on with all its messages.
	Survives int    `json:"survives"`
	Note     string `json:"note,omitempty"`
}

// Replica is one node's copy.
type Replica struct {
	Node    string `json:"node"`
	Zone    string `json:"zone,omitempty"`
	Running bool   `json:"running"`
	Votes   bool   `json:"votes"`
	// Synchronised says that it has every message, and so could serve.
	Synchronised bool `json:"synchronised"`
	// Lag is the log entries that it is behind the leader, and Missing the older messages that it lacks.
	Lag     uint64 `json:"lag"`
	Missing uint64 `json:"missing"`
	// Syncing says that it is fetching those. SecondsLeft is an estimate, or zero if there is none yet.
	Syncing     bool    `json:"syncing"`
	SecondsLeft float64 `json:"seconds_left"`
	// Fetched counts the messages that catch-up has brought since its node started.
	Fetched uint64 `json:"fetched"`
	// ReceivedBytes counts what has come over the network for it since then, in log entries and in catch-up.
	ReceivedBytes uint64 `json:"received_bytes"`
}
