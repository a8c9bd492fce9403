package wire

import (
	"encoding/binary"
	"math"
)

// ProtocolHeader is what a client sends before its first frame.
const ProtocolHeader = "AMQP\x00\x00\x09\x01"

// The frame types.
const (
	FrameMethod    = 1
	FrameHeader    = 2
	FrameBody      = 3
	FrameHeartbeat = 8
)

const (
	// FrameEnd is the last byte of every frame.
	FrameEnd = 0xCE
	// FrameOverhead is the size of a frame less its payload.
	FrameOverhead = frameStartBytes + 1
	// MinFrameMax is the lowest frame_max that peers may agree on.
	MinFrameMax = 4096

	frameStartBytes = 7
)

// Frame is one frame, whose Payload aliases the buffer it was parsed from.
type Frame struct {
	Type    byte
	Channel uint16
	Payload []byte
}

// ParseFrame returns the frame at the start of buf and its size n. If n is zero
// and err is nil, buf holds only part of a frame.
//
// frameMax limits the whole frame, overhead included; zero means no limit. A
// frame that is too large or of an unknown type is refused as soon as its first
// seven bytes are there, so a peer cannot make the caller buffer it.
func ParseFrame(buf []byte, frameMax int) (f Frame, n int, err error) {
	if len(buf) < frameStartBytes {
		return Frame{}, 0, nil
	}
	frameType := buf[0]
	if frameType-FrameMethod > FrameBody-FrameMethod && frameType != FrameHeartbeat {
		return Frame{}, 0, Errorf(FrameError, "unknown frame type %d", frameType)
	}
	size := uint64(binary.BigEndian.Uint32(buf[3:])) + FrameOverhead
	if limit := frameLimit(frameMax); size > uint64(limit) {
		return Frame{}, 0, Errorf(FrameError, "frame of type %d and %d bytes is larger than frame_max %d", frameType, size, limit)
	}
	n = int(size)
	if len(buf) < n {
		return Frame{}, 0, nil
	}
	if end := buf[n-1]; end != FrameEnd {
		return Frame{}, 0, Errorf(FrameError, "frame of type %d has invalid end marker 0x%02x", frameType, end)
	}
	return Frame{frameType, binary.BigEndian.Uint16(buf[1:]), buf[frameStartBytes : n-1 : n-1]}, n, nil
}

func frameLimit(frameMax int) int {
	if frameMax <= 0 {
		return math.MaxInt32
	}
	return frameMax
}

// AppendFrameStart appends the seven bytes that precede a payload. The caller
// sends the payload and [FrameEnd] after them.
func AppendFrameStart(dst []byte, frameType byte, channel uint16, payloadSize int) []byte {
	return append(dst, frameType, byte(channel>>8), byte(channel),
		byte(payloadSize>>24), byte(payloadSize>>16), byte(payloadSize>>8), byte(payloadSize))
}

// AppendHeartbeat appends a heartbeat frame.
func AppendHeartbeat(dst []byte) []byte {
	return append(AppendFrameStart(dst, FrameHeartbeat, 0, 0), FrameEnd)
}
