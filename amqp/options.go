package amqp

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/internal/socket"
)

// MaxFrameMax is the largest frame size that a server offers. A content header
// is one frame, and must fit in a log record.
const MaxFrameMax = 192 << 10

// protocolHeaders are the ways in which clients, some of them old, write this version.
var protocolHeaders = []string{wire.ProtocolHeader, "AMQP\x01\x01\x00\x09", "AMQP\x01\x01\x09\x01"}

// Options are this protocol's limits. DefaultOptions has RabbitMQ's.
type Options struct {
	// ChannelMax, FrameMax and Heartbeat (in seconds) are offered to each client.
	ChannelMax uint16
	FrameMax   uint32
	Heartbeat  uint16
	// MaxConsumersPerChannel is unlimited if zero.
	MaxConsumersPerChannel int
	// DefaultPrefetch applies to consumers until a channel's first basic.qos.
	DefaultPrefetch uint16
	// InitialFrameMax, unless it is zero, replaces FrameMax until a client has logged in.
	InitialFrameMax uint32
	// Version1, if set, gets the clients that ask for AMQP 1.0, with their protocol header unread.
	Version1 socket.Greeter
}

// DefaultOptions returns the limits that a server has unless told otherwise.
func DefaultOptions() Options { return Options{ChannelMax: 2047, FrameMax: 128 << 10, Heartbeat: 60} }

// Greeter serves the clients of an AMQP port, by the version in their protocol header.
func Greeter(options Options) socket.Greeter {
	options.FrameMax = max(wire.MinFrameMax, min(cmp.Or(options.FrameMax, MaxFrameMax), MaxFrameMax))
	return func(c *socket.Conn) (socket.Handler, error) {
		first, err := c.Peek(len(wire.ProtocolHeader))
		switch header := string(first); {
		case err != nil:
			return nil, err
		case slices.Contains(protocolHeaders, header):
			c.In.Skip(len(header))
			return newConnection(c, &options), nil
		case options.Version1 != nil && header[:4] == "AMQP" && header[5:] == "\x01\x00\x00":
			return options.Version1(c)
		default:
			c.Out.Send([]byte(wire.ProtocolHeader))
			return nil, fmt.Errorf("the protocol header %q is neither AMQP 0-9-1 nor 1.0", header)
		}
	}
}
