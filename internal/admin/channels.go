package admin

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"

	"github.com/warrenmq/warren/internal/definitions"
	"github.com/warrenmq/warren/internal/stats"
)

// Channel is an open channel.
type Channel struct {
	Name            string           `json:"name"`
	Number          int              `json:"number"`
	VHost           definitions.Text `json:"vhost"`
	User            definitions.Text `json:"user"`
	Node            string           `json:"node"`
	State           string           `json:"state"`
	Connection      Peer             `json:"connection_details"`
	Confirm         bool             `json:"confirm"`
	Transactional   bool             `json:"transactional"`
	Prefetch        int              `json:"prefetch_count"`
	GlobalPrefetch  int              `json:"global_prefetch_count"`
	Consumers       int              `json:"consumer_count"`
	Unacked         int              `json:"messages_unacknowledged"`
	Unconfirmed     int              `json:"messages_unconfirmed"`
	Uncommitted     int              `json:"messages_uncommitted"`
	AcksUncommitted int              `json:"acks_uncommitted"`
	MessageStats    *MessageStats    `json:"message_stats,omitzero"`
	// The rest is left out of lists.
	Flows           []Flow     `json:"flows,omitzero"`
	ConsumerDetails []Consumer `json:"consumer_details,omitzero"`
}

// Flow counts a channel's publishes to an exchange, the copies that went from an exchange to a queue, or its deliveries from a queue.
type Flow struct {
	Exchange  *definitions.Text `json:"exchange,omitzero"`
	Queue     definitions.Text  `json:"queue,omitempty"`
	Published uint64            `json:"publish"`
	Delivered uint64            `json:"deliver_get"`
}

func describeFlows(flows []stats.Flow) (described []Flow) {
	slices.SortFunc(flows, func(a, b stats.Flow) int {
		return cmp.Or(cmp.Compare(a.Exchange, b.Exchange), cmp.Compare(a.Queue, b.Queue))
	})
	for _, f := range flows {
		one := Flow{Queue: definitions.Text(f.Queue), Published: f.Messages[stats.Publish].Count, Delivered: f.Messages.DeliverGet().Count}
		if f.HasExchange {
			one.Exchange = new(definitions.Text(f.Exchange))
		}
		described = append(described, one)
	}
	return described
}

// Peer names a connection, and its client's address.
type Peer struct {
	Name     string `json:"name"`
	PeerHost string `json:"peer_host"`
	PeerPort int    `json:"peer_port"`
}

// peerOf reads the client's address from a connection's name.
func peerOf(connection string) *Peer {
	peer := &Peer{Name: connection}
	client, _, _ := strings.Cut(connection, " -> ")
	if address, err := netip.ParseAddrPort(client); err == nil {
		peer.PeerHost, peer.PeerPort = address.Addr().String(), int(address.Port())
	}
	return peer
}

func describeChannel(s *stats.Channel) Channel {
	return Channel{
		Name: s.Name, Number: s.Number, VHost: definitions.Text(s.VHost), User: definitions.Text(s.User), Node: s.Node, State: s.State,
		Connection: Peer{s.Connection, s.PeerHost, s.PeerPort}, Confirm: s.Confirm, Transactional: s.Transactional,
		Prefetch: s.Prefetch, GlobalPrefetch: s.GlobalPrefetch, Consumers: s.Consumers, Unacked: s.Unacked, Unconfirmed: s.Unconfirmed,
		Flows: describeFlows(s.Flows), Uncommitted: s.Uncommitted, AcksUncommitted: s.AcksUncommitted, MessageStats: messageStatsOf(&s.Messages),
	}
}

func listChannels(c *call) error {
	if c.namesMissingVHost() {
		return errNotFound
	}
	keep := func(s *stats.Channel) bool { return fits(c.path.name, s.Connection) }
	return replyList(c, rowsOf(c.view().snapshot(stats.Channels).Channels, keep, describeChannel), "")
}

func listChannelsOfConnection(c *call) error {
	if _, err := findConnection(c, tagMonitoring); err != nil {
		return err
	}
	return listChannels(c)
}

func getChannel(c *call) error {
	snapshot := c.view().everyonesClients(stats.Channels | stats.Consumers | stats.Flows)
	found := rowsOf(snapshot.Channels, func(s *stats.Channel) bool { return s.Name == c.path.name }, describeChannel)
	if len(found) == 0 {
		return errNotFound
	} else if err := c.rights.requireSelfOr(tagMonitoring, string(found[0].User)); err != nil {
		return err
	}
	found[0].ConsumerDetails = rowsOf(snapshot.Consumers, func(s *stats.Consumer) bool { return s.Channel == c.path.name }, describeConsumer)
	return replyObject(c, found[0], "")
}

// Consumer is a subscription.
type Consumer struct {
	Tag         definitions.Text `json:"consumer_tag"`
	Queue       QueueName        `json:"queue"`
	Channel     ChannelName      `json:"channel_details"`
	AckRequired bool             `json:"ack_required"`
	Exclusive   bool             `json:"exclusive"`
	Prefetch    int              `json:"prefetch_count"`
	Unacked     int              `json:"messages_unacknowledged"`
	Active      bool             `json:"active"`
	Activity    string           `json:"activity_status"`
	// Timeout is in milliseconds.
	Timeout   int64             `json:"consumer_timeout"`
	Arguments definitions.Table `json:"arguments"`
}

// QueueName identifies a queue.
type QueueName struct {
	Name  definitions.Text `json:"name"`
	VHost definitions.Text `json:"vhost"`
}

// ChannelName identifies a channel and its client.
type ChannelName struct {
	Peer
	Connection string           `json:"connection_name"`
	Number     int              `json:"number"`
	Node       string           `json:"node"`
	User       definitions.Text `json:"user"`
}

func describeConsumer(s *stats.Consumer) Consumer {
	return Consumer{
		Tag: definitions.Text(s.Tag), Queue: QueueName{definitions.Text(s.Queue), definitions.Text(s.VHost)},
		Channel:     ChannelName{Peer{s.Channel, s.PeerHost, s.PeerPort}, s.Connection, s.ChannelNumber, s.Node, definitions.Text(s.User)},
		AckRequired: s.AckRequired, Exclusive: s.Exclusive, Prefetch: s.Prefetch, Unacked: s.Unacked, Active: s.Activity != stats.Waiting, Activity: s.Activity,
		Timeout: s.Timeout.Milliseconds(), Arguments: definitions.Table(s.Arguments.Table),
	}
}

func listConsumers(c *call) error {
	if c.namesMissingVHost() {
		return errNotFound
	}
	all := func(*stats.Consumer) bool { return true }
	return replyList(c, rowsOf(c.view().snapshot(stats.Consumers).Consumers, all, describeConsumer), "")
}
