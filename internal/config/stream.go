package config

import (
	"cmp"
	"math"
	"net"
	"slices"
)

// Stream is the settings of the stream protocol, which is off unless it has a listener.
type Stream struct {
	Plain, TLS StreamListener
	// FrameMax is zero for no limit but that of a message. Heartbeat is in seconds.
	FrameMax, Heartbeat uint32
}

// StreamListener is where its clients connect, and where they are told to. Either half of that may be left to the node.
type StreamListener struct {
	Addresses      []string
	AdvertisedHost string
	AdvertisedPort uint16
}

func streamSettings(c *Stream) table {
	return table{
		{key: "stream.listeners.tcp", field: list(&c.Plain.Addresses, address), flag: "stream-listen", usage: "`addresses` for clients of the stream protocol"},
		{key: "stream.listeners.ssl", field: list(&c.TLS.Addresses, address)},
		{key: "stream.advertised_host", field: scalar(&c.Plain.AdvertisedHost, nonEmpty)},
		{key: "stream.advertised_port", field: scalar(&c.Plain.AdvertisedPort, integer[uint16](math.MaxUint16))},
		{key: "stream.advertised_tls_host", field: scalar(&c.TLS.AdvertisedHost, nonEmpty)},
		{key: "stream.advertised_tls_port", field: scalar(&c.TLS.AdvertisedPort, integer[uint16](math.MaxUint16))},
		{key: "stream.frame_max", field: scalar(&c.FrameMax, integer[uint32](512<<20))},
		{key: "stream.heartbeat", field: scalar(&c.Heartbeat, integer[uint32](math.MaxUint16))},
	}
}

// deriveStream has the plugin open RabbitMQ's port on the interface that AMQP's is on, so that it reaches no further than that.
func (l *loader) deriveStream() {
	c, amqp := &l.config.Stream, l.config.Listen.AMQP
	hasPlugin := slices.Contains(l.plugins, StreamPlugin) || slices.Contains(l.plugins, StreamPlugin+"_management")
	if hasPlugin && len(amqp) > 0 && l.table.sourceOf("stream.listeners.tcp") == fromDefault {
		ip, _, _ := net.SplitHostPort(amqp[0]) // It has been checked.
		c.Plain.Addresses = []string{net.JoinHostPort(ip, "5552")}
	}
	c.TLS.AdvertisedHost = cmp.Or(c.TLS.AdvertisedHost, c.Plain.AdvertisedHost)
}
