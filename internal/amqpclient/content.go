package amqpclient

import (
	"bytes"
	"slices"

	"github.com/warrenmq/warren/amqp/wire"
)

// maxBodyBytes bounds a body from the broker. Neither Warren nor RabbitMQ can be set to take a larger one.
const maxBodyBytes = 512 << 20

// Message is a message in wire form. Its properties start with their flags.
type Message struct {
	Exchange, RoutingKey []byte
	Properties, Body     []byte
}

// content gathers the frames that follow a delivery or a return.
type content struct {
	// method is nil between messages.
	method    wire.Method
	message   Message
	bodyBytes int
}

// add takes the next frame. With the last one, it returns the method and its message.
func (c *content) add(frame wire.Frame) (wire.Method, Message, error) {
	var err error
	switch hasHeader := c.message.Properties != nil; {
	case frame.Type == wire.FrameHeader && !hasHeader:
		err = c.addHeader(frame.Payload)
	case frame.Type == wire.FrameBody && hasHeader:
		err = c.addBody(frame.Payload)
	default:
		err = protocolError("the frames of a message are out of order")
	}
	if err != nil || len(c.message.Body) < c.bodyBytes {
		return nil, Message{}, err
	}
	method, message := c.method, c.message
	*c = content{}
	return method, message, nil
}

func (c *content) addHeader(payload []byte) error {
	size, properties, err := wire.ParseContentHeader(payload)
	if err != nil {
		return protocolError("%v", err)
	}
	if size > maxBodyBytes {
		return protocolError("a body of %d bytes, where the limit is %d", size, maxBodyBytes)
	}
	c.bodyBytes, c.message.Properties = int(size), bytes.Clone(properties)
	return nil
}

func (c *content) addBody(part []byte) error {
	body := c.message.Body
	size := len(body) + len(part)
	if size > c.bodyBytes {
		return protocolError("a body is longer than the %d bytes in its header", c.bodyBytes)
	}
	if size > cap(body) {
		body = slices.Grow(body, min(4*size, c.bodyBytes)-len(body))
	}
	c.message.Body = append(body, part...)
	return nil
}
