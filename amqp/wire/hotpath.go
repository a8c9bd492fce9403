package wire

import (
	"encoding/binary"

	"github.com/warrenmq/warren/internal/field"
)

// This file repeats the layouts of the three methods that are sent once per
// message, without the codec's indirection. Tests hold the two in agreement.

const ackBytes = methodIDBytes + 8 + 1

// Publish is a basic.publish whose names alias the frame it was parsed from.
type Publish struct {
	Exchange, RoutingKey []byte
	Mandatory, Immediate bool
}

// ParsePublish parses the payload of a frame that [PeekMethodID] has shown to
// be a basic.publish.
func ParsePublish(payload []byte) (Publish, error) {
	const exchangeAt = methodIDBytes + 2 // After the reserved ticket.
	if len(payload) > exchangeAt {
		keyAt := exchangeAt + 1 + int(payload[exchangeAt])
		if len(payload) > keyAt {
			flagsAt := keyAt + 1 + int(payload[keyAt])
			if len(payload) == flagsAt+1 {
				return Publish{
					Exchange:   payload[exchangeAt+1 : keyAt : keyAt],
					RoutingKey: payload[keyAt+1 : flagsAt : flagsAt],
					Mandatory:  payload[flagsAt]&1 != 0,
					Immediate:  payload[flagsAt]&2 != 0,
				}, nil
			}
		}
	}
	return Publish{}, wrongLength(IDBasicPublish, len(payload))
}

// ParseAck parses the payload of a frame that [PeekMethodID] has shown to be a
// basic.ack.
func ParseAck(payload []byte) (tag uint64, multiple bool, err error) {
	if len(payload) != ackBytes {
		return 0, false, wrongLength(IDBasicAck, len(payload))
	}
	return binary.BigEndian.Uint64(payload[methodIDBytes:]), payload[ackBytes-1]&1 != 0, nil
}

func wrongLength(id MethodID, payloadBytes int) error {
	return Errorf(FrameError, "cannot decode %s: its arguments do not match the payload's %d bytes", id, payloadBytes)
}

// AppendAck appends a basic.ack frame.
func AppendAck(dst []byte, channel uint16, tag uint64, multiple bool) []byte {
	dst = AppendFrameStart(dst, FrameMethod, channel, ackBytes)
	dst = binary.BigEndian.AppendUint32(dst, uint32(IDBasicAck))
	dst = binary.BigEndian.AppendUint64(dst, tag)
	return append(dst, boolByte(multiple), FrameEnd)
}

// AppendDeliver appends a basic.deliver frame.
func AppendDeliver(dst []byte, channel uint16, consumerTag string, tag uint64, redelivered bool, exchange, routingKey []byte) []byte {
	const fixedBytes = methodIDBytes + 8 + 1 + 3 // With tag, flag and three lengths.
	consumerTag, exchange, routingKey = field.CutShort(consumerTag), field.CutShort(exchange), field.CutShort(routingKey)
	dst = AppendFrameStart(dst, FrameMethod, channel, fixedBytes+len(consumerTag)+len(exchange)+len(routingKey))
	dst = binary.BigEndian.AppendUint32(dst, uint32(IDBasicDeliver))
	dst = append(append(dst, byte(len(consumerTag))), consumerTag...)
	dst = binary.BigEndian.AppendUint64(dst, tag)
	dst = append(append(dst, boolByte(redelivered), byte(len(exchange))), exchange...)
	dst = append(append(dst, byte(len(routingKey))), routingKey...)
	return append(dst, FrameEnd)
}
