package broker

import (
	"bytes"

	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/queue"
)

const traceExchange = "amq.rabbitmq.trace"

// SetTracing turns the firehose on or off for this node's clients of a virtual host, until the node stops.
func (b *Broker) SetTracing(vhost string, on bool) {
	if v := b.tables.vhost(vhost); v != nil {
		v.tracing.Store(on)
	}
}

// IsTracing reports whether it is on.
func (b *Broker) IsTracing(vhost string) bool {
	v := b.tables.vhost(vhost)
	return v != nil && v.tracing.Load()
}

// TraceDeliveries copies what a channel is sending to the firehose, if that is on. It may be called under a queue's lock.
func (s *Session) TraceDeliveries(channel uint16, from *Queue, deliveries ...queue.Delivery) {
	if !s.vhost.tracing.Load() {
		return
	}
	for i := range deliveries {
		redelivered := message.Field{Name: "redelivered", Value: message.Int32(0)}
		if deliveries[i].Redelivered {
			redelivered.Value = message.Int32(1)
		}
		s.trace("deliver."+from.Name(), channel, &deliveries[i].Message, redelivered)
	}
}

func (s *Session) tracePublish(channel uint16, m *message.Message, to []*Queue) {
	names := make([]string, len(to))
	for i, q := range to {
		names[i] = q.Name()
	}
	s.trace("publish."+string(m.Exchange), channel, m, message.Field{Name: "routed_queues", Value: message.Strings(names)})
}

func (s *Session) trace(key string, channel uint16, m *message.Message, own message.Field) {
	var original message.Properties
	if string(m.Exchange) == traceExchange || s.broker.Alarm() != "" || original.Parse(m.AMQP091()) != nil {
		return
	}
	events := s.broker.Events
	headers := append(message.Texts("exchange_name", string(m.Exchange), "vhost", s.vhost.name, "connection", s.ClientName(),
		"user", s.principal.Name, "node", events.node), own).
		With("channel", message.Int32(int32(channel))).
		With("routing_keys", message.Strings([]string{string(m.RoutingKey)})).
		With("properties", message.Nested(propertyTable(&original)))
	if m.Large != nil {
		headers = headers.With("body_omitted", message.Bool(true))
	}
	events.sender.post(s.vhost, traceExchange, key, &message.Properties{Flags: message.FlagHeaders, Headers: message.AppendTable(nil, headers)}, bytes.Clone(m.Body))
}

func propertyTable(p *message.Properties) (table message.Table) {
	text := func(raw []byte) message.Value { return message.String(string(raw)) }
	headers, _ := message.DecodeTable(p.Headers) // Those that are too deep are left out.
	for _, property := range []struct {
		flag  uint16
		name  string
		value message.Value
	}{
		{message.FlagContentType, "content_type", text(p.ContentType)},
		{message.FlagContentEncoding, "content_encoding", text(p.ContentEncoding)},
		{message.FlagHeaders, "headers", message.Nested(headers)},
		{message.FlagDeliveryMode, "delivery_mode", message.Int32(int32(p.DeliveryMode))},
		{message.FlagPriority, "priority", message.Int32(int32(p.Priority))},
		{message.FlagCorrelationID, "correlation_id", text(p.CorrelationID)},
		{message.FlagReplyTo, "reply_to", text(p.ReplyTo)},
		{message.FlagExpiration, "expiration", text(p.Expiration)},
		{message.FlagMessageID, "message_id", text(p.MessageID)},
		{message.FlagTimestamp, "timestamp", message.Int64(int64(p.Timestamp))},
		{message.FlagType, "type", text(p.Type)},
		{message.FlagUserID, "user_id", text(p.UserID)},
		{message.FlagAppID, "app_id", text(p.AppID)},
		{message.FlagClusterID, "cluster_id", text(p.ClusterID)},
	} {
		if p.Has(property.flag) {
			table = append(table, message.Field{Name: property.name, Value: property.value})
		}
	}
	return table
}
