package conformance

import (
	"testing"

	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/tests/internal/raw"
)

var codeNames = map[uint16]string{
	320: "CONNECTION_FORCED", 403: "ACCESS_REFUSED", 404: "NOT_FOUND", 405: "RESOURCE_LOCKED",
	406: "PRECONDITION_FAILED", 501: "FRAME_ERROR", 503: "COMMAND_INVALID", 504: "CHANNEL_ERROR",
	505: "UNEXPECTED_FRAME", 530: "NOT_ALLOWED", 540: "NOT_IMPLEMENTED",
}

// exception returns the close with that code and text. Codes from 500 up close
// the connection.
func exception(code uint16, cause wire.MethodID, text string) raw.Close {
	return raw.Close{Connection: code >= 500, Code: code, Text: codeNames[code] + " - " + text, Cause: cause}
}

func expectClose(t *testing.T, c *raw.Conn, want raw.Close) {
	t.Helper()
	if got := c.AwaitClose(); got != want {
		t.Errorf("wrong close:\n got %+v\nwant %+v", got, want)
	}
}

// refuses sends methods on a new connection, and expects the last to be refused.
func (s *session) refuses(code uint16, text string, methods ...wire.Method) {
	s.t.Helper()
	refusesAt(s.t, s.url(), code, text, methods...)
}

func refusesAt(t *testing.T, address string, code uint16, text string, methods ...wire.Method) {
	t.Helper()
	c := raw.Dial(t, address, raw.Options{})
	c.Send(methods...)
	last := methods[len(methods)-1]
	if _, isPublish := last.(*wire.BasicPublish); isPublish {
		c.Write(wire.AppendContentHeader(nil, 1, 0, nil))
	}
	expectClose(t, c, exception(code, last.ID(), text))
	_ = c.Socket.Close()
}

// refusesMessage expects a message with those properties to be refused.
func (s *session) refusesMessage(text string, properties message.Properties) {
	s.t.Helper()
	c := s.raw(raw.Options{})
	c.Publish(&wire.BasicPublish{RoutingKey: s.queue(nil)}, properties, nil)
	expectClose(s.t, c, exception(406, wire.IDBasicPublish, text))
}

func field(name string, value message.Value) message.Table {
	return message.Table{{Name: name, Value: value}}
}

// roundTrip shows that channel 1 is open, and that nothing else is on its way.
func roundTrip(c *raw.Conn) {
	raw.Call[*wire.ExchangeDeclareOk](c, &wire.ExchangeDeclare{Exchange: "amq.direct", Passive: true})
}
