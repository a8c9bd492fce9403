package admin

import (
	"cmp"
	"slices"
	"sync"

	"github.com/warrenmq/warren/internal/definitions"
	"github.com/warrenmq/warren/internal/stats"
)

// This file shows the links of AMQP 1.0, and the publishers and consumers of the stream protocol.

// Session is an AMQP 1.0 session that has links.
type Session struct {
	Number   int    `json:"channel_number"`
	Incoming []Link `json:"incoming_links"`
	Outgoing []Link `json:"outgoing_links"`
}

// Link is an AMQP 1.0 link. An incoming one has a target, and an outgoing one a source.
type Link struct {
	Handle     int               `json:"handle"`
	Name       definitions.Text  `json:"link_name"`
	Target     *definitions.Text `json:"target_address,omitzero"`
	Source     *definitions.Text `json:"source_address,omitzero"`
	Settled    bool              `json:"send_settled"`
	Credit     int               `json:"credit"`
	Deliveries uint64            `json:"delivery_count"`
	Unsettled  uint64            `json:"unconfirmed_messages"`
}

func sortedAttachments(s *stats.Connection) []stats.Attachment {
	return slices.SortedFunc(slices.Values(s.Attachments), func(a, b stats.Attachment) int {
		return cmp.Or(cmp.Compare(a.Channel, b.Channel), cmp.Compare(a.Handle, b.Handle))
	})
}

func listSessions(c *call) error {
	connection, err := findConnection(c, tagMonitoring)
	if err != nil {
		return err
	}
	sessions := []Session{}
	for _, a := range sortedAttachments(connection) {
		if connection.Terms.Protocol != stats.AMQP10 {
			break
		}
		if len(sessions) == 0 || sessions[len(sessions)-1].Number != a.Channel {
			sessions = append(sessions, Session{a.Channel, []Link{}, []Link{}})
		}
		sessions[len(sessions)-1].add(&a)
	}
	return replyList(c, sessions, "")
}

func (s *Session) add(a *stats.Attachment) {
	link := Link{Handle: a.Handle, Name: definitions.Text(a.Name), Settled: a.Settled, Credit: a.Credit, Deliveries: a.Messages, Unsettled: a.Unsettled}
	if address := new(definitions.Text(a.Address)); a.Publishes {
		link.Target = address
		s.Incoming = append(s.Incoming, link)
	} else {
		link.Source = address
		s.Outgoing = append(s.Outgoing, link)
	}
}

// StreamClient is what a publisher and a consumer of the stream protocol both have.
type StreamClient struct {
	Queue      QueueName        `json:"queue"`
	Connection StreamConnection `json:"connection_details"`
}

// StreamConnection names a connection and its user.
type StreamConnection struct {
	Peer
	Node string           `json:"node"`
	User definitions.Text `json:"user"`
}

// StreamPublisher is a publisher of the stream protocol.
type StreamPublisher struct {
	StreamClient
	ID        int              `json:"publisher_id"`
	Reference definitions.Text `json:"reference"`
	Published uint64           `json:"published"`
	Confirmed uint64           `json:"confirmed"`
	Errored   uint64           `json:"errored"`
}

// StreamConsumer is a subscription of the stream protocol.
type StreamConsumer struct {
	StreamClient
	ID       int    `json:"subscription_id"`
	Credits  int    `json:"credits"`
	Consumed uint64 `json:"consumed"`
	Offset   uint64 `json:"offset"`
	// Lag counts the stream's messages after that offset. As on RabbitMQ, it is zero until the first has been sent.
	Lag        uint64            `json:"offset_lag"`
	Active     bool              `json:"active"`
	Properties definitions.Table `json:"properties"`
}

// streamConnections returns those that the path names. Its key is a connection's name.
func streamConnections(c *call) []stats.Connection {
	return slices.DeleteFunc(slices.Clone(c.view().snapshot(stats.Connections).Connections), func(s stats.Connection) bool {
		return s.Terms.Protocol != stats.StreamProtocol || !fits(c.path.key, s.Name)
	})
}

func listStreamConnections(c *call) error {
	if c.namesMissingVHost() {
		return errNotFound
	}
	return replyList(c, rowsOf(streamConnections(c), func(*stats.Connection) bool { return true }, describeConnection), plainConnection)
}

func getStreamConnection(c *call) error {
	found := streamConnections(c)
	if len(found) == 0 {
		return errNotFound
	}
	return replyObject(c, describeConnection(&found[0]), plainConnection)
}

// listStreamClients lists publishers or consumers. The path's name is a stream's.
func listStreamClients[Row StreamPublisher | StreamConsumer](c *call, publishers bool, describe func(StreamClient, *stats.Attachment) Row) error {
	if c.namesMissingVHost() {
		return errNotFound
	}
	rows := []Row{}
	for _, s := range streamConnections(c) {
		connection := StreamConnection{Peer{s.Name, s.PeerHost, s.PeerPort}, s.Node, definitions.Text(s.User)}
		for _, a := range sortedAttachments(&s) {
			if a.Publishes == publishers && fits(c.path.name, a.Address) {
				rows = append(rows, describe(StreamClient{QueueName{definitions.Text(a.Address), definitions.Text(s.VHost)}, connection}, &a))
			}
		}
	}
	return replyList(c, rows, "")
}

func listStreamPublishers(c *call) error {
	return listStreamClients(c, true, func(of StreamClient, a *stats.Attachment) StreamPublisher {
		return StreamPublisher{of, a.Handle, definitions.Text(a.Name), a.Messages, a.Messages - a.Unsettled - a.Refused, a.Refused}
	})
}

func listStreamConsumers(c *call) error {
	ends := sync.OnceValue(func() map[QueueName]uint64 { return streamEnds(c) })
	return listStreamClients(c, false, func(of StreamClient, a *stats.Attachment) StreamConsumer {
		consumer := StreamConsumer{
			StreamClient: of, ID: a.Handle, Credits: a.Credit, Consumed: a.Messages, Offset: a.Offset,
			Active: !a.Waiting, Properties: definitions.Table(a.Properties.Table),
		}
		if next := a.Offset + 1; a.Messages > 0 {
			consumer.Lag = max(ends()[of.Queue], next) - next
		}
		return consumer
	})
}

// streamEnds returns the offset that each stream's next message will have.
func streamEnds(c *call) map[QueueName]uint64 {
	ends := map[QueueName]uint64{}
	for _, q := range c.view().snapshot(stats.Queues).Queues {
		if q.Stream.Next > 0 {
			ends[QueueName{definitions.Text(q.Name), definitions.Text(q.VHost)}] = q.Stream.Next
		}
	}
	return ends
}
