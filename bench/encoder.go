package bench

import (
	"encoding/binary"
	"encoding/hex"
	"math/rand/v2"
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
	// idEnd, unless zero, is how far before the body a message's ID ends. Run makes those IDs differ from another run's.
	idEnd int
	run   uint64
}

type outgoingStream struct {
	number   int
	prefixes [][]byte // By priority or group: all the bytes that precede a body.
}

func newEncoder(c *Config, b *bodies, publisher, frameMax int) *encoder {
	firstFrame := min(c.BodyBytes, frameMax-wire.FrameOverhead)
	e := &encoder{
		bodies: b, frameMax: frameMax, firstFiller: firstFrame - b.stampBytes,
		sequence: c.FirstSequence, priority: int(c.FirstSequence % uint64(c.levels())),
	}
	if c.Dedup > 0 {
		e.idEnd, e.run = wire.FrameOverhead, rand.Uint64()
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
	if e.idEnd != 0 {
		var id [idBytes / 2]byte
		binary.BigEndian.PutUint64(id[:], e.run+uint64(stream.number)<<sequenceBits+e.sequence)
		hex.Encode(dst[len(dst)-e.idEnd-idBytes:], id[:])
	}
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

// A message's ID is its last property, so that the encoder can fill it in.
const groupHeader, idBytes = "group", 16

func (c *Config) properties(priority int) []byte {
	var headers message.Table
	if c.Delay > 0 {
		headers = headers.With("x-delay", message.Int64(c.Delay.Milliseconds()))
	}
	if c.Groups > 0 {
		headers = headers.With(groupHeader, message.String(strconv.Itoa(priority)))
	}
	p := message.Properties{
		ContentType:  []byte("application/json"),
		Headers:      message.AppendTable(nil, headers),
		MessageID:    make([]byte, idBytes),
		DeliveryMode: message.Persistent,
		Priority:     uint8(priority),
		Expiration:   strconv.AppendInt(nil, c.Expiration.Milliseconds(), 10),
	}
	for flag, wanted := range map[uint16]bool{
		message.FlagContentType:  c.JSONBodies,
		message.FlagHeaders:      len(headers) > 0,
		message.FlagMessageID:    c.Dedup > 0,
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
