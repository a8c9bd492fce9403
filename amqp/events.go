package amqp

import (
	"fmt"

	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/stats"
)

// This file has the events of connections, channels and consumers. Where RabbitMQ's have a process ID, these have the name.

const amqpProtocol = "{0,9,1}"

func peerHeaders(d *stats.Connection) message.Table {
	return message.Texts("auth_mechanism", d.Mechanism, "host", d.Host, "peer_host", d.PeerHost, "protocol", amqpProtocol).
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
	s.broker.Events.Announce(key, d.User, append(headers, peerHeaders(d)...))
}

func (c *connection) announce(key string) {
	c.session.Announce(key, func() message.Table {
		d := c.description.Load()
		return append(message.Texts("name", d.Name, "pid", d.Name, "user", d.User, "user_provided_name", clientName(d), "type", "network"), peerHeaders(d)...).
			With("client_properties", message.Nested(d.ClientProperties.Table)).With("connected_at", message.Int64(d.ConnectedAt.UnixMilli())).
			With("timeout", message.Int64(int64(d.Terms.Heartbeat))).With("frame_max", message.Int64(int64(d.Terms.FrameMax))).With("channel_max", message.Int64(int64(d.Terms.ChannelMax)))
	})
}

func channelName(connection string, number uint16) string {
	return fmt.Sprintf("%s (%d)", connection, number)
}

func (c *connection) announceChannel(key string, number uint16) {
	c.session.Announce(key, func() message.Table {
		d := c.description.Load()
		name := channelName(d.Name, number)
		return message.Texts("name", name, "pid", name, "connection", d.Name, "user", d.User).With("number", message.Int64(int64(number)))
	})
}

func (c *consumer) announce(key string) {
	c.set.session.Announce(key, func() message.Table {
		return message.Texts("consumer_tag", c.tag, "queue", c.queue.Name(), "channel", channelName(c.set.session.ClientName(), c.set.out.number)).
			With("ack_required", message.Bool(!c.noAck)).With("exclusive", message.Bool(c.exclusive)).
			With("prefetch_count", message.Int64(int64(c.prefetch))).With("arguments", message.Nested(c.arguments))
	})
}
