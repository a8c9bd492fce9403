package admin

import (
	"fmt"
	"time"

	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/definitions"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/meta"
	"github.com/warrenmq/warren/internal/policy"
	"github.com/warrenmq/warren/internal/stats"
)

// Queue is a declared queue, with its figures.
type Queue struct {
	Name       definitions.Text  `json:"name"`
	VHost      definitions.Text  `json:"vhost"`
	Type       string            `json:"type"`
	Durable    bool              `json:"durable"`
	AutoDelete bool              `json:"auto_delete"`
	Exclusive  bool              `json:"exclusive"`
	Arguments  definitions.Table `json:"arguments"`
	Node       string            `json:"node"`
	// State is running, or down while no node in reach serves it.
	State     string `json:"state"`
	IdleSince string `json:"idle_since,omitempty"`
	Owner     *Peer  `json:"owner_pid_details,omitzero"`

	Policy          *definitions.Text `json:"policy"`
	OperatorPolicy  *definitions.Text `json:"operator_policy"`
	EffectivePolicy definitions.Table `json:"effective_policy_definition"`

	// Contents is nil while it is down, as nothing is known of them.
	*Contents
	// Stream is nil for any other type, and while it is down.
	*Stream
	Exits
	MessageStats *MessageStats `json:"message_stats,omitzero"`

	// A quorum queue or a stream has Leader, Members and Online, and a mirrored one Mirrors and SynchronisedMirrors.
	Leader              string   `json:"leader,omitempty"`
	Members             []string `json:"members,omitzero"`
	Online              []string `json:"online,omitzero"`
	Mirrors             []string `json:"slave_nodes,omitzero"`
	SynchronisedMirrors []string `json:"synchronised_slave_nodes,omitzero"`

	ExclusiveConsumer *definitions.Text `json:"exclusive_consumer_tag"`
	ActiveConsumer    *definitions.Text `json:"single_active_consumer_tag"`
	// Trouble is down, at_risk, unconsumed or growing, if it is any of those.
	Trouble string `json:"trouble,omitempty"`
	// The rest is left out of lists.
	May             *Rights    `json:"may,omitzero"`
	Incoming        []Flow     `json:"incoming,omitzero"`
	ConsumerDetails []Consumer `json:"consumer_details,omitzero"`
}

// Contents is what the node that serves a queue knows of it.
type Contents struct {
	Consumers int `json:"consumers"`
	// Capacity and Utilisation are the share of the last seconds in which it had consumers and no message waited for them.
	Capacity    float64 `json:"consumer_capacity"`
	Utilisation float64 `json:"consumer_utilisation"`
	Depth
	Bytes           int64 `json:"message_bytes"`
	ReadyBytes      int64 `json:"message_bytes_ready"`
	UnackedBytes    int64 `json:"message_bytes_unacknowledged"`
	ForwardingBytes int64 `json:"message_bytes_dlx"`
	// History counts the messages that have left and are kept.
	History      int   `json:"messages_history"`
	HistoryBytes int64 `json:"message_bytes_history"`
	Keys         int   `json:"deduplication_keys"`
	// These are of its oldest message, and are left out of lists. The first is in seconds, and the second in milliseconds.
	HeadTimestamp uint64 `json:"head_message_timestamp,omitzero"`
	HeadAge       *int64 `json:"head_message_age,omitzero"`
}

func contentsOf(depth *stats.Depth, service *stats.Service) *Contents {
	c := &Contents{
		Capacity: service.Utilisation, Utilisation: service.Utilisation, HeadTimestamp: service.HeadTimestamp,
		Consumers: depth.Consumers, Depth: depthOf(depth),
		Bytes: depth.TotalBytes(), ReadyBytes: depth.ReadyBytes, UnackedBytes: depth.UnackedBytes, ForwardingBytes: depth.ForwardingBytes,
		History: depth.History, HistoryBytes: depth.HistoryBytes, Keys: depth.Keys,
	}
	if !service.HeadArrived.IsZero() {
		c.HeadAge = new(max(0, time.Since(service.HeadArrived).Milliseconds()))
	}
	return c
}

func describeQueue(s *stats.Queue) Queue {
	declared, policies := &s.Declaration, &s.Policies
	q := Queue{
		Name: definitions.Text(s.Name), VHost: definitions.Text(s.VHost), Node: s.Node, State: s.State,
		Type: declared.Type, Durable: declared.Durable, AutoDelete: declared.AutoDelete, Exclusive: declared.Exclusive,
		Arguments: definitions.Table(declared.Arguments.With("x-queue-type", message.String(declared.Type))),
		Policy:    orNull(policies.Name), OperatorPolicy: orNull(policies.OperatorName),
		EffectivePolicy: definitions.Table(policies.Definition.Table),
		MessageStats:    messageStatsOf(&s.Messages), Exits: exitsOf(&s.Exits), Trouble: troubleOf(s),
	}
	if s.State == stats.Idle {
		q.State, q.IdleSince = stats.Running, s.IdleSince.Format("2006-01-02T15:04:05.000-07:00")
	}
	if s.State != stats.Down {
		q.Contents = contentsOf(&s.Depth, &s.Service)
	}
	if s.Owner != "" {
		q.Owner = peerOf(s.Owner)
	}
	if declared.Type != policy.Classic {
		q.describeMembers(s)
	} else if len(s.Replicas) > 0 {
		q.describeMirrors(s)
	}
	if declared.Type == policy.Stream && s.State != stats.Down {
		q.Stream = streamOf(s, q.Members)
	}
	return q
}

func (q *Queue) describeMembers(s *stats.Queue) {
	nodeOf := func(r *stats.Replica) string { return r.Node }
	q.Members = rowsOf(s.Replicas, func(*stats.Replica) bool { return true }, nodeOf)
	q.Online = rowsOf(s.Replicas, func(r *stats.Replica) bool { return r.Running }, nodeOf)
	if len(s.Replicas) == 0 {
		q.Members, q.Online = []string{s.Node}, []string{s.Node} // A node on its own.
	}
	if s.State != stats.Down {
		q.Leader = s.Node
	}
}

func (q *Queue) describeMirrors(s *stats.Queue) {
	q.Mirrors, q.SynchronisedMirrors = []string{}, []string{}
	for _, r := range s.Replicas {
		if r.Node != s.Node && r.Running {
			if q.Mirrors = append(q.Mirrors, r.Node); r.Synchronised {
				q.SynchronisedMirrors = append(q.SynchronisedMirrors, r.Node)
			}
		}
	}
}

// queuesIn describes a snapshot's queues, with the consumers that have them to themselves.
func queuesIn(snapshot *stats.Snapshot, keep func(*stats.Queue) bool) []Queue {
	sole := map[QueueName]*stats.Consumer{}
	for i, s := range snapshot.Consumers {
		if s.Exclusive || s.Activity == stats.SingleActive {
			sole[QueueName{definitions.Text(s.Queue), definitions.Text(s.VHost)}] = &snapshot.Consumers[i]
		}
	}
	return rowsOf(snapshot.Queues, keep, func(s *stats.Queue) Queue {
		q := describeQueue(s)
		if consumer := sole[QueueName{q.Name, q.VHost}]; consumer != nil && consumer.Exclusive {
			q.ExclusiveConsumer = orNull(consumer.Tag)
		} else if consumer != nil {
			q.ActiveConsumer = orNull(consumer.Tag)
		}
		return q
	})
}

// plainQueue is the columns that disable_stats leaves.
func plainQueue(c *call) string {
	const declared = "name,vhost,type,durable,auto_delete,exclusive,arguments,node,state," +
		"policy,operator_policy,effective_policy_definition,leader,members,online,slave_nodes,synchronised_slave_nodes"
	if c.query.flag("enable_queue_totals") {
		return declared + ",messages,messages_ready,messages_unacknowledged"
	}
	return declared
}

func listQueues(c *call) error {
	if c.namesMissingVHost() {
		return errNotFound
	}
	usable, only, node := c.rights.usable(), c.query.Get("trouble"), c.query.Get("node")
	has, known := troubles[only]
	if only != "" && !known {
		return badRequest("trouble is down, at_risk, unconsumed or growing")
	}
	queues := queuesIn(c.view().snapshot(stats.Queues|stats.Consumers), func(s *stats.Queue) bool {
		return usable(s.VHost) && fits(node, s.Node) && (!known || has(s))
	})
	return replyList(c, queues, plainQueue(c))
}

// listDetailedQueues yields to a vhost that is called "detailed".
func listDetailedQueues(c *call) error {
	if c.path.vhost = "detailed"; c.vhostMissing() {
		c.path.vhost = ""
	} else if err := vhostMember(c); err != nil {
		return err
	}
	return listQueues(c)
}

func getQueue(c *call) error {
	key := meta.QueueKey(c.path.vhost, c.path.name)
	c.showVersion(key)
	const parts = stats.Queues | stats.Consumers | stats.Flows | stats.Heads
	snapshot := c.view().observe(stats.Query{Parts: parts, VHost: c.path.vhost, Queue: c.path.name, Past: c.query.wantsSamples()})
	found := queuesIn(snapshot, func(s *stats.Queue) bool { return s.Name == c.path.name })
	if len(found) > 0 {
		found[0].May, found[0].Incoming = c.rights.on(key), describeFlows(snapshot.Queues[0].Flows)
		found[0].ConsumerDetails = rowsOf(snapshot.Consumers, func(s *stats.Consumer) bool { return s.Queue == c.path.name }, describeConsumer)
	}
	if len(found) > 0 && found[0].Stream != nil {
		found[0].ReaderDetails = describeReaders(snapshot.Readers)
	}
	if len(found) > 0 && found[0].Contents != nil && c.query.wantsSamples() {
		if err := (sampled{&found[0].Depth, found[0].MessageStats, &snapshot.Past, stats.QueuePast}).addSamples(c.query); err != nil {
			return err
		}
	}
	return replyFirst(c, found, plainQueue(c))
}

func putQueue(c *call) error {
	present := c.broker.Definitions.Lookup(meta.QueueKey(c.path.vhost, c.path.name))
	session, body, err := readDeclaration(c, present)
	if err != nil {
		return err
	}
	if _, alone := c.options.Cluster.(loneNode); alone && !fits(body.Node, c.options.NodeName) {
		return badRequest(fmt.Sprintf("Node %.255s could not be contacted", body.Node))
	}
	wanted := broker.QueueDeclaration{Name: c.path.name, Durable: bool(body.Durable), AutoDelete: bool(body.AutoDelete), Arguments: message.Table(body.Arguments)}
	return c.response.answerPut(present == nil, session.DeclareQueueOn(wanted, body.Node))
}

func deleteQueue(c *call) error {
	ifUnused, ifEmpty, err := c.query.conditions()
	if err != nil {
		return err
	}
	return changeExisting(c, meta.QueueKey(c.path.vhost, c.path.name), func(s *broker.Session) error {
		_, err := s.DeleteQueue(broker.QueueDeletion{Name: c.path.name, IfUnused: ifUnused, IfEmpty: ifEmpty})
		return err
	})
}

func purgeQueue(c *call) error {
	return changeExisting(c, meta.QueueKey(c.path.vhost, c.path.name), func(s *broker.Session) error {
		_, err := s.Purge(c.path.name)
		return err
	})
}
