package socket

import (
	"fmt"

	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/stats"
)

// This file has the events of connections, channels and consumers. Where RabbitMQ's have a process ID, these have the name.

var protocolVersions = [stats.Protocols]string{stats.AMQP091: "{0,9,1}", stats.AMQP10: "{1,0}", stats.StreamProtocol: "stream"}

func peerHeaders(d *stats.Connection) message.Table {
	return message.Texts("auth_mechanism", d.Mechanism, "host", d.Host, "peer_host", d.PeerHost, "protocol", protocolVersions[d.Terms.Protocol]).
		With("port", message.Int64(int64(d.Port))).With("peer_port", message.Int64(int64(d.PeerPort))).With("ssl", message.Bool(d.TLS != nil))
}

func clientName(d *stats.Connection) string {
	name, _ := d.ClientProperties.Text("connection_name")
	return name
}

// announceLogin takes a nil refusal for a success.
func (s *Server) announceLogin(d *stats.Connection, refusal error) {
	key, headers := "user.authentication.success", message.Texts("name", d.User, "connection_name", d.Name, "connection_type", "network")
	if refusal != nil {
		key, headers = "user.authentication.failure", headers.With("error", message.String(refusal.Error()))
	}
	s.Broker.Events.Announce(key, d.User, append(headers, peerHeaders(d)...))
}

func (c *Conn) announce(key string) {
	c.Session.Announce(key, func() message.Table {
		d := c.description.Load()
		return append(message.Texts("name", d.Name, "pid", d.Name, "user", d.User, "user_provided_name", clientName(d), "type", "network"), peerHeaders(d)...).
			With("client_properties", message.Nested(d.ClientProperties.Table)).With("connected_at", message.Int64(d.ConnectedAt.UnixMilli())).
			With("timeout", message.Int64(int64(d.Terms.Heartbeat))).With("frame_max", message.Int64(int64(d.Terms.FrameMax))).With("channel_max", message.Int64(int64(d.Terms.ChannelMax)))
	})
}

func channelName(connection string, number uint16) string {
	return fmt.Sprintf("%s (%d)", connection, number)
}

func (c *Conn) announceChannel(key string, number uint16) {
	c.Session.Announce(key, func() message.Table {
		d := c.description.Load()
		name := channelName(d.Name, number)
		return message.Texts("name", name, "pid", name, "connection", d.Name, "user", d.User).With("number", message.Int64(int64(number)))
	})
}

// AnnounceConsumer publishes consumer.created or consumer.deleted. It calls describe only if events are on.
func (c *Conn) AnnounceConsumer(key string, describe func(of *stats.Connection) stats.Consumer) {
	c.Session.Announce(key, func() message.Table {
		d := describe(c.description.Load())
		return message.Texts("consumer_tag", d.Tag, "queue", d.Queue, "channel", d.Channel).
			With("ack_required", message.Bool(d.AckRequired)).With("exclusive", message.Bool(d.Exclusive)).
			With("prefetch_count", message.Int64(int64(d.Prefetch))).With("arguments", message.Nested(d.Arguments.Table))
	})
}
