package bench

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/warrenmq/warren/amqp/wire"
)

// assembler puts a consumer's frames together into deliveries, and copies only a body that spans frames.
type assembler struct {
	// Consumer tags are numbers below subscriptions, and every body has bodyBytes.
	subscriptions uint
	bodyBytes     uint64

	// These describe the delivery under way, or else the last one.
	underWay     bool
	subscription uint
	tag          uint64
	size         uint64
	pieces       []byte
}

// add takes a frame. If that completes a delivery, it returns the body, which lasts until the next call.
func (a *assembler) add(frame wire.Frame) (body []byte, complete bool, err error) {
	isMethod := frame.Type == wire.FrameMethod
	if isMethod == a.underWay {
		return nil, false, fmt.Errorf("the broker sent a frame of type %d out of turn", frame.Type)
	}
	switch frame.Type {
	case wire.FrameMethod:
		return nil, false, a.begin(frame.Payload)
	case wire.FrameHeader:
		return nil, false, a.readHeader(frame.Payload)
	}
	body = frame.Payload
	if len(a.pieces) > 0 || uint64(len(body)) < a.size {
		a.pieces = append(a.pieces, body...)
		if uint64(len(a.pieces)) < a.size {
			return nil, false, nil
		}
		body = a.pieces
		a.pieces = a.pieces[:0]
	}
	a.underWay = false
	return body, true, nil
}

// begin takes the two fields that matter from a basic.deliver, without copying.
func (a *assembler) begin(payload []byte) error {
	const consumerTagAt = 5
	if id, _ := wire.PeekMethodID(payload); id != wire.IDBasicDeliver {
		return fmt.Errorf("the broker sent an unexpected %s", id)
	}
	if len(payload) < consumerTagAt || len(payload) < consumerTagAt+int(payload[consumerTagAt-1])+8 {
		return errors.New("the broker sent a truncated basic.deliver")
	}
	deliveryTagAt := consumerTagAt + int(payload[consumerTagAt-1])
	var subscription uint
	for _, digit := range payload[consumerTagAt:deliveryTagAt] {
		subscription = subscription*10 + uint(digit-'0')
	}
	if subscription >= a.subscriptions {
		return fmt.Errorf("the broker delivered to unknown consumer %q", payload[consumerTagAt:deliveryTagAt])
	}
	a.underWay, a.subscription = true, subscription
	a.tag = binary.BigEndian.Uint64(payload[deliveryTagAt:])
	return nil
}

func (a *assembler) readHeader(payload []byte) (err error) {
	a.size, _, err = wire.ParseContentHeader(payload)
	if err == nil && a.size != a.bodyBytes {
		return fmt.Errorf("got a body of %d bytes, not %d", a.size, a.bodyBytes)
	}
	return err
}
