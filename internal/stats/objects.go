package stats

import (
	"time"

	"github.com/warrenmq/warren/internal/message"
)

// Node is one member. One that is not running has only its name and type.
type Node struct {
	Name, Version string
	Running, RAM  bool
	Uptime        time.Duration
	Process       Process
	Listeners     []Listener
	// Memory and disk are in bytes. A limit of zero is none.
	MemoryUsed, MemoryLimit int64
	DiskFree, DiskFreeLimit int64
	MemoryAlarm, DiskAlarm  bool
	// Drained says that it is in maintenance.
	Drained bool
	// DescriptorsUsed is zero where the system does not tell.
	DescriptorsUsed, DescriptorsLimit int
	// Sockets counts its clients' connections.
	Sockets int
	Churn   Churn
	// Overtaken sums Stream.Overtaken over the readers that it has served.
	Overtaken uint64
	// Damage counts its findings of damaged or lost data.
	Damage int
}

// Process is a node's.
type Process struct{ ID, Processors, Goroutines int }

// Churn counts what has come and gone since a node started.
type Churn struct {
	ConnectionsOpened, ConnectionsClosed         Counter
	ChannelsOpened, ChannelsClosed               Counter
	QueuesDeclared, QueuesCreated, QueuesDeleted Counter
}

// Listener is a port that a node serves.
type Listener struct {
	// Protocol is amqp, amqps, stream, stream/ssl, http, https or cluster.
	Protocol, Host string
	Port           int
	// These are what it tells clients of the stream protocol.
	AdvertisedHost string
	AdvertisedPort int
}

// The states of connections, channels and queues.
const (
	Running = "running"
	// Blocking is a connection that an alarm will block once it publishes.
	Blocking = "blocking"
	Blocked  = "blocked"
	// Idle is a queue that has nothing to do.
	Idle = "idle"
	// Down is a queue that no node in reach serves. Its Depth is unknown, and left zero.
	Down = "down"
)

// Connection is a client's open connection.
type Connection struct {
	// Name is "peer:port -> host:port".
	Name, Node, VHost, User string
	Host, PeerHost          string
	Port, PeerPort          int
	State, Mechanism        string
	ConnectedAt             time.Time
	// TLS is nil for a plain connection.
	TLS *TLS
	// ClientProperties is shared, and must not be changed.
	ClientProperties         Table
	Terms                    Terms
	Channels                 int
	ReceivedBytes, SentBytes Counter
	Packets                  Packets
	// PendingBytes wait to be sent.
	PendingBytes int
	Attachments  []Attachment
}

// Attachment is an AMQP 1.0 link, or a publisher or a subscription of the stream protocol.
type Attachment struct {
	// Channel is a link's session, and Handle the client's number for it.
	Channel, Handle int
	// Address is a link's source or target, or a stream's name.
	Name, Address string
	Publishes     bool
	// Settled says that its messages get no outcome, and Waiting that it is a reader whose turn has not come.
	Settled, Waiting bool
	Credit           int
	// Unsettled and Refused are among its Messages.
	Messages, Unsettled, Refused uint64
	// Offset is that of a reader's last message.
	Offset     uint64
	Properties Table
}

// Terms are what a connection's handshake has agreed on.
type Terms struct {
	Protocol Protocol
	// Heartbeat is in seconds.
	Heartbeat, FrameMax, ChannelMax int
}

// TLS describes a secure connection. The peer's fields are empty if it showed no certificate.
type TLS struct {
	// Protocol is like "tlsv1.3".
	Protocol, Cipher                      string
	PeerSubject, PeerIssuer, PeerValidity string
}

// Channel is an open channel.
type Channel struct {
	// Name is its connection's, and then " (number)".
	Name, Connection         string
	Number                   int
	Node, VHost, User        string
	PeerHost                 string
	PeerPort                 int
	State                    string
	Confirm, Transactional   bool
	Prefetch, GlobalPrefetch int
	Consumers                int
	Unacked, Unconfirmed     int
	// Uncommitted and AcksUncommitted are in its open transaction.
	Uncommitted, AcksUncommitted int
	Messages                     Messages
	Flows                        []Flow
}

// Consumer is a subscription. Node is its client's.
type Consumer struct {
	Tag, VHost, Queue               string
	Channel, Connection, Node, User string
	ChannelNumber                   int
	PeerHost                        string
	PeerPort                        int
	AckRequired, Exclusive          bool
	Prefetch, Unacked               int
	Activity                        string
	Timeout                         time.Duration
	Arguments                       Table
	// Claim is set on a queue with a single active consumer.
	Claim Claim
}

// The activities of a consumer. It is Up unless its queue has a single active consumer.
const (
	Up           = "up"
	SingleActive = "single_active"
	Waiting      = "waiting"
)

// Claim is what tells the single active consumer from the others. Its times are Unix nanoseconds.
type Claim struct{ Priority, LastDelivery, Subscribed int64 }

// Depth is what a queue holds, or several do.
type Depth struct {
	Ready, Unacked           int   `cbor:",omitzero"`
	ReadyBytes, UnackedBytes int64 `cbor:",omitzero"`
	// Retrying messages wait for their next try, and Delayed ones for their first. ReadyBytes includes them.
	Retrying, Delayed int `cbor:",omitzero"`
	// Keys counts those that are remembered for deduplication.
	Keys int `cbor:",omitzero"`
	// Forwarding messages are dead letters that some target has yet to take.
	Forwarding      int   `cbor:",omitzero"`
	ForwardingBytes int64 `cbor:",omitzero"`
	Consumers       int   `cbor:",omitzero"`
	// History counts the messages that have left and are kept. They are in no other count.
	History      int   `cbor:",omitzero"`
	HistoryBytes int64 `cbor:",omitzero"`
	// ReadyRate and UnackedRate are the change per second, and may be negative.
	ReadyRate, UnackedRate float64 `cbor:",omitzero"`
}

// Total counts the messages in every state.
func (d *Depth) Total() int { return d.Ready + d.Unacked + d.Retrying + d.Delayed + d.Forwarding }

// TotalBytes is the size of their bodies.
func (d *Depth) TotalBytes() int64 { return d.ReadyBytes + d.UnackedBytes + d.ForwardingBytes }

// Queue is a declared queue.
type Queue struct {
	VHost, Name string
	Declaration Declaration
	Policies    Policies
	// Owner names an exclusive queue's connection.
	Owner string
	// Node serves it or, if it is Down, is the first that holds it.
	Node, State string
	// IdleSince is set if it is Idle.
	IdleSince time.Time
	Depth     Depth
	Messages  Messages
	Exits     Exits
	Service   Service
	// Flows has what each exchange has sent it.
	Flows []Flow
	// Raft is that of the asking node's replica, or nil.
	Raft *Raft
	// Replicas includes the serving node. It is empty for a queue with one copy, unless that is a quorum queue.
	Replicas []Replica
	// These are a stream's.
	Stream  Stream
	Readers []Reader
}

// Declaration is what a client asked a queue to be.
type Declaration struct {
	// Type is classic, quorum or stream.
	Type                           string
	Durable, AutoDelete, Exclusive bool
	Arguments                      Table
}

// Policies names the policy and the operator policy that apply to a queue.
type Policies struct {
	Name, OperatorName string
	// Definition is their definitions, merged.
	Definition Table
}

// Replica is one node's copy of a queue.
type Replica struct {
	Node                  string
	Running, Synchronised bool
	// Lag is the log entries that it is behind the leader, and Missing the older messages that it lacks.
	Lag, Missing uint64
}

// Exchange is a declared exchange.
type Exchange struct {
	VHost, Name, Policy string
	// PublishIn counts the messages that clients sent to it, and PublishOut the copies that queues got of them.
	PublishIn, PublishOut Counter
	// Messages has what became of the former.
	Messages Messages `cbor:",omitzero"`
}

// VHost is the sums over a virtual host. Its counters include connections that have closed.
type VHost struct {
	Name                                     string
	Connections, Channels, Queues, Exchanges int
	Depth
	Messages                 Messages
	Exits                    Exits
	ReceivedBytes, SentBytes Counter
	// Routed counts the copies that queues got of what clients published.
	Routed Counter
}

// Table is a field table that can travel between nodes.
type Table struct{ message.Table }
