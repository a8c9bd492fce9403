package conformance

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/tests/internal/client"
	"github.com/warrenmq/warren/tests/internal/raw"
)

func TestMalformedFrames(t *testing.T) {
	t.Parallel()
	badEnd := wire.AppendMethod(nil, 1, &wire.BasicQos{})
	badEnd[len(badEnd)-1] = 0
	publish := wire.AppendMethod(nil, 1, &wire.BasicPublish{})
	for name, test := range map[string]struct {
		frames []byte
		code   uint16
		text   string // Part of RabbitMQ's.
	}{
		"bad frame end":          {badEnd, 501, "type 1, all octets"},
		"unknown frame type":     {raw.Frame(9, 1, nil), 501, "type 9, all octets"},
		"oversized method":       {raw.Frame(wire.FrameMethod, 1, make([]byte, 9000)), 501, "frame_too_large"},
		"oversized header":       {wire.AppendContentHeader(slices.Clone(publish), 1, 0, make([]byte, 9000)), 501, "frame_too_large"},
		"truncated arguments":    {raw.Frame(wire.FrameMethod, 1, []byte{0, 50, 0, 10, 0, 0, 9, 'q'}), 501, "cannot decode"},
		"heartbeat on a channel": {raw.Frame(wire.FrameHeartbeat, 1, nil), 505, "type 8, all octets"},
	} {
		t.Run(name, func(t *testing.T) {
			s := begin(t)
			c := s.raw(raw.Options{FrameMax: 8192})
			c.Write(test.frames)
			got := c.AwaitClose()
			if !got.Connection || got.Code != test.code || !differs(t, "frame-error-texts") && !strings.Contains(got.Text, test.text) {
				t.Errorf("got %+v, want connection error %d", got, test.code)
			}
			s.Holds(s.queue(nil, "unharmed"), "unharmed")
		})
	}
}

func TestFramesOutOfOrder(t *testing.T) {
	s := begin(t)
	publish := wire.AppendMethod(nil, 1, &wire.BasicPublish{})
	header := wire.AppendContentHeader(nil, 1, 2, nil)
	body := wire.AppendBody(nil, 1, []byte("ab"), 0)
	noMethod := exception(505, 0, "expected method frame, got non method frame instead")
	noHeader := exception(505, wire.IDBasicPublish, "expected content header for class 60, got non content header frame instead")
	noBody := exception(505, wire.IDBasicPublish, "expected content body, got non content body frame instead")
	for _, test := range []struct {
		frames []byte
		want   raw.Close
	}{
		{header, noMethod},
		{body, noMethod},
		{slices.Concat(publish, publish), noHeader},
		{slices.Concat(publish, body), noHeader},
		{slices.Concat(publish, header, publish), noBody},
		{slices.Concat(publish, header, header), noBody},
	} {
		c := s.raw(raw.Options{})
		c.Write(test.frames)
		expectClose(t, c, test.want)
	}
}

func TestUnknownMethod(t *testing.T) {
	c := begin(t).raw(raw.Options{})
	c.Write(raw.Frame(wire.FrameMethod, 1, []byte{0, 60, 0, 222}))
	expectDropped(t, c)
}

func TestContentInterleavesAcrossChannelsAndWrites(t *testing.T) {
	s := begin(t)
	first, second := s.queue(nil), s.queue(nil)
	c := s.raw(raw.Options{})
	c.SendOn(2, &wire.ChannelOpen{})
	raw.Expect[*wire.ChannelOpenOk](c)
	for _, b := range slices.Concat(
		wire.AppendMethod(nil, 1, &wire.BasicPublish{RoutingKey: first}),
		wire.AppendMethod(nil, 2, &wire.BasicPublish{RoutingKey: second}),
		wire.AppendContentHeader(nil, 2, 4, nil), wire.AppendContentHeader(nil, 1, 4, nil),
		wire.AppendBody(nil, 1, []byte("ab"), 0), wire.AppendHeartbeat(nil), wire.AppendBody(nil, 2, []byte("wx"), 0),
		wire.AppendBody(nil, 2, []byte("yz"), 0), wire.AppendBody(nil, 1, []byte("cd"), 0),
	) {
		c.Write([]byte{b})
	}
	s.Holds(first, "abcd")
	s.Holds(second, "wxyz")
}

func TestBodySizesAtTheSmallestFrameMax(t *testing.T) {
	eachType(t, func(t *testing.T, s *session) {
		frameMax := 8192
		if differs(t, "small-frame-max") {
			frameMax = 4096
		}
		queue, fits := s.queue(nil), frameMax-wire.FrameOverhead
		c := s.raw(raw.Options{FrameMax: uint32(frameMax)})
		raw.Call[*wire.BasicConsumeOk](c, &wire.BasicConsume{Queue: queue, NoAck: true})
		for _, size := range []int{0, 1, fits - 1, fits, fits + 1, 2 * fits, 256 << 10, 1<<20 + 1, 0} {
			body := make([]byte, size)
			_, _ = rand.Read(body)
			c.Publish(&wire.BasicPublish{RoutingKey: queue}, message.Properties{}, body)
			raw.Expect[*wire.BasicDeliver](c)
			if _, got := c.Content(); !bytes.Equal(got, body) {
				t.Errorf("a body of %d bytes came back changed, with %d", size, len(got))
			}
		}
	})
}

func TestBodySizeLimit(t *testing.T) {
	s := begin(t)
	queue, size, limit := s.queue(nil), 16<<20+1, 16<<20
	c := s.raw(raw.Options{})
	if differs(t, "large-bodies") {
		s.Send("", queue, amqp.Publishing{Body: make([]byte, size)})
		client.Equal(t, "size delivered", len(s.Take(queue).Body), size)
		size, limit = 128<<20+1, 128<<20
		c.Send(&wire.BasicPublish{RoutingKey: queue})
		c.Write(wire.AppendContentHeader(nil, 1, uint64(size), nil)) // The header alone must do.
	} else {
		c.Publish(&wire.BasicPublish{RoutingKey: queue}, message.Properties{}, make([]byte, size))
	}
	expectClose(t, c, exception(406, wire.IDBasicPublish,
		fmt.Sprintf("message size %d is larger than configured max size %d", size, limit)))
}

func TestHeadersTooLargeForTheConsumerAreNotLost(t *testing.T) {
	s := begin(t)
	queue, large := s.queue(nil), strings.Repeat("h", 20000)
	s.Send("", queue, withHeaders("a", amqp.Table{"large": large}))
	c := s.raw(raw.Options{FrameMax: 8192})
	c.FrameMax = 0 // RabbitMQ sends the frame regardless.
	raw.Call[*wire.BasicConsumeOk](c, &wire.BasicConsume{Queue: queue})
	c.TryNext()
	s.Must(c.Socket.Close())
	client.Equal(t, "header intact", s.Take(queue).Headers["large"] == large, true)
}

func nested(depth int) message.Table {
	table := field("leaf", message.Bool(true))
	for range depth - 1 {
		table = field("n", message.Nested(table))
	}
	return table
}

func TestTablesNestedTooDeep(t *testing.T) {
	s := begin(t)
	queue := s.queue(nil)
	publish := &wire.BasicPublish{RoutingKey: queue}
	s.raw(raw.Options{}).Publish(publish, raw.Headers(nested(message.MaxTableDepth)), []byte("deep"))
	s.AwaitReady(queue, 1)
	reader := s.raw(raw.Options{}) // amqp091-go has a lower limit of its own.
	raw.Call[*wire.BasicGetOk](reader, &wire.BasicGet{Queue: queue, NoAck: true})
	properties, _ := reader.Content()
	client.Equal(t, "headers", properties.Headers, message.AppendTable(nil, nested(message.MaxTableDepth)))

	inHeaders, inArguments := s.raw(raw.Options{}), s.raw(raw.Options{})
	inHeaders.Publish(publish, raw.Headers(nested(2000)), []byte("deeper"))
	if !differs(t, "table-depth") {
		s.AwaitReady(queue, 1)
		return
	}
	inArguments.Send(&wire.QueueDeclare{Queue: s.name(), Arguments: nested(2000)})
	for _, c := range []*raw.Conn{inHeaders, inArguments} {
		if got := c.AwaitClose(); !strings.Contains(got.Text, "nest") {
			t.Errorf("got %+v, want a text that names the nesting", got)
		}
	}
	s.Fill(queue, "unharmed")
	s.Holds(queue, "unharmed")
}
