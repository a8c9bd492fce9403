package bench

import (
	"strconv"

	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/bench/internal/client"
	"github.com/warrenmq/warren/internal/message"
)

// encoder writes one publisher's messages, to each of its streams in turn.
type encoder struct {
	bodies      *bodies
	frameMax    int
	firstFiller int // How much of the filler shares a frame with the stamp.
	streams     []outgoingStream
	turn        int
	sequence    uint64
	priority    int
}

type outgoingStream struct {
	number   int
	prefixes [][]byte // By priority: all the bytes that precede a body.
}

func newEncoder(c *Config, b *bodies, publisher, frameMax int) *encoder {
	firstFrame := min(c.BodyBytes, frameMax-wire.FrameOverhead)
	e := &encoder{
		bodies: b, frameMax: frameMax, firstFiller: firstFrame - b.stampBytes,
		sequence: c.FirstSequence, priority: int(c.FirstSequence % uint64(c.levels())),
	}
	for number := publisher; number < c.streams(); number += c.Publishers {
		stream := outgoingStream{number: number}
		publish := &wire.BasicPublish{Exchange: c.ExchangeName(), RoutingKey: c.QueueName(number % c.routes())}
		for priority := range c.levels() {
			prefix := wire.AppendMethod(nil, client.Channel, publish)
			prefix = wire.AppendContentHeader(prefix, client.Channel, uint64(c.BodyBytes), c.properties(priority))
			stream.prefixes = append(stream.prefixes, wire.AppendFrameStart(prefix, wire.FrameBody, client.Channel, firstFrame))
		}
		e.streams = append(e.streams, stream)
	}
	return e
}

func (e *encoder) appendNext(dst []byte, sentMicros int64) []byte {
	stream := &e.streams[e.turn]
	s := stamp{stream.number, e.sequence, sentMicros}
	filler := e.bodies.filler(s)
	dst = append(dst, stream.prefixes[e.priority]...)
	dst = e.bodies.appendStamp(dst, s)
	dst = append(dst, filler[:e.firstFiller]...)
	dst = append(dst, wire.FrameEnd)
	if len(filler) > e.firstFiller {
		dst = wire.AppendBody(dst, client.Channel, filler[e.firstFiller:], e.frameMax)
	}
	e.turn++
	if e.turn == len(e.streams) {
		e.turn = 0
		e.sequence++
		e.priority++
		if e.priority == len(stream.prefixes) {
			e.priority = 0
		}
	}
	return dst
}

func (c *Config) properties(priority int) []byte {
	p := message.Properties{
		ContentType:  []byte("application/json"),
		Headers:      message.AppendTable(nil, message.Table{{Name: "x-delay", Value: message.Int64(c.Delay.Milliseconds())}}),
		DeliveryMode: message.Persistent,
		Priority:     uint8(priority),
		Expiration:   strconv.AppendInt(nil, c.Expiration.Milliseconds(), 10),
	}
	for flag, wanted := range map[uint16]bool{
		message.FlagContentType:  c.JSONBodies,
		message.FlagHeaders:      c.Delay > 0,
		message.FlagDeliveryMode: !c.Transient,
		message.FlagPriority:     c.Priorities > 0,
		message.FlagExpiration:   c.Expiration > 0,
	} {
		if wanted {
			p.Flags |= flag
		}
	}
	return p.Append(nil)
}
