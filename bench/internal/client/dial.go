package client

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"time"

	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/internal/message"
)

const handshakeTimeout = 30 * time.Second

var clientProperties = message.Table{
	{Name: "product", Value: message.String("warren bench")},
	{Name: "capabilities", Value: message.Nested(message.Table{
		{Name: "authentication_failure_close", Value: message.Bool(true)},
		{Name: "connection.blocked", Value: message.Bool(true)},
		{Name: "consumer_cancel_notify", Value: message.Bool(true)},
	})},
}

// Dial logs in and opens the channel. The connection is aborted when ctx ends.
func Dial(ctx context.Context, to Endpoint) (*Conn, error) {
	dialer := net.Dialer{Timeout: handshakeTimeout}
	tcp, err := dialer.DialContext(ctx, "tcp", to.Address)
	if err != nil {
		return nil, err
	}
	c := &Conn{socket: tcp, buffer: make([]byte, readBufferBytes), silenceLimit: handshakeTimeout}
	if to.tls != nil {
		c.socket = tls.Client(tcp, to.tls)
	}
	ctx, c.abort = context.WithCancel(ctx)
	context.AfterFunc(ctx, func() { _ = tcp.Close() })
	timeout := time.AfterFunc(handshakeTimeout, c.Abort)
	defer timeout.Stop()
	if err := c.handshake(ctx, to); err != nil {
		c.Abort()
		return nil, fmt.Errorf("connect to %s: %w", to.Address, err)
	}
	return c, nil
}

func (c *Conn) handshake(ctx context.Context, to Endpoint) error {
	if err := c.Write([]byte(wire.ProtocolHeader)); err != nil {
		return err
	}
	start, err := await[*wire.ConnectionStart](c)
	if err != nil {
		return err
	}
	offer, err := call[*wire.ConnectionTune](c, 0, &wire.ConnectionStartOk{
		ClientProperties: clientProperties,
		Mechanism:        "PLAIN",
		Response:         "\x00" + to.user + "\x00" + to.password,
		Locale:           "en_US",
	})
	if err != nil {
		return err
	}
	if err := c.tune(ctx, offer); err != nil {
		return err
	}
	if _, err := call[*wire.ConnectionOpenOk](c, 0, &wire.ConnectionOpen{VirtualHost: to.virtualHost}); err != nil {
		return err
	}
	_, err = Call[*wire.ChannelOpenOk](c, &wire.ChannelOpen{})
	product, _ := start.ServerProperties.Get("product")
	version, _ := start.ServerProperties.Get("version")
	c.broker = fmt.Sprintf("%s %s", product, version)
	return err
}

func (c *Conn) tune(ctx context.Context, offer *wire.ConnectionTune) error {
	c.frameMax = maxFrameBytes
	if offer.FrameMax != 0 {
		c.frameMax = int(min(max(offer.FrameMax, wire.MinFrameMax), maxFrameBytes))
	}
	heartbeat := time.Duration(offer.Heartbeat) * time.Second
	c.silenceLimit = 2 * heartbeat
	if heartbeat > 0 {
		go c.sendHeartbeats(ctx, heartbeat/2)
	}
	accepted := &wire.ConnectionTuneOk{ChannelMax: Channel, FrameMax: uint32(c.frameMax), Heartbeat: offer.Heartbeat}
	return c.Write(wire.AppendMethod(nil, 0, accepted))
}

func (c *Conn) sendHeartbeats(ctx context.Context, every time.Duration) {
	ticks := time.Tick(every)
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
			if c.Write(wire.AppendHeartbeat(nil)) != nil {
				return
			}
		}
	}
}

// With does work on a connection of its own.
func With(ctx context.Context, endpoint Endpoint, work func(*Conn) error) error {
	conn, err := Dial(ctx, endpoint)
	if err != nil {
		return err
	}
	defer conn.Abort()
	if err := work(conn); err != nil {
		return err
	}
	return conn.Close()
}
