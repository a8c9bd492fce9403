package server

import (
	"cmp"
	"context"
	"net/netip"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/warrenmq/warren/amqp"
	v1 "github.com/warrenmq/warren/amqp/v1"
	"github.com/warrenmq/warren/internal/config"
	"github.com/warrenmq/warren/internal/socket"
	"github.com/warrenmq/warren/internal/stats"
	"github.com/warrenmq/warren/internal/streamproto"
)

// The listeners of the stream protocol have RabbitMQ's names.
const streamProtocol, streamTLSProtocol = "stream", "stream/ssl"

// greeterFor returns nil for a listener that is not for messaging clients.
func (s *Server) greeterFor(l listener, c *config.Config, nodeName string) socket.Greeter {
	switch l.protocol {
	case "amqp", "amqps":
		options, version1 := amqpOptions(&c.AMQP), amqp1Options(c)
		version1.NodeName = nodeName
		options.Version1 = v1.Greeter(version1)
		return amqp.Greeter(options)
	case streamProtocol, streamTLSProtocol:
		options, own := streamOptions(&c.Stream), l.describe(nodeName)
		options.NodeName, options.Own = nodeName, streamproto.Endpoint{Host: own.AdvertisedHost, Port: own.AdvertisedPort}
		options.Endpoints = func() map[string]streamproto.Endpoint { return s.endpointsOf(l.protocol) }
		return streamproto.Greeter(options)
	}
	return nil
}

// endpointsOf asks the nodes where they take clients. One that is drained or slow to answer is left out.
func (s *Server) endpointsOf(protocol string) map[string]streamproto.Endpoint {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	endpoints := map[string]streamproto.Endpoint{}
	for _, n := range s.stats.Snapshot(ctx, stats.Query{Parts: stats.Nodes, Raw: true}).Nodes {
		at := slices.IndexFunc(n.Listeners, func(l stats.Listener) bool { return l.Protocol == protocol })
		if at >= 0 && !n.Drained {
			endpoints[n.Name] = streamproto.Endpoint{Host: n.Listeners[at].AdvertisedHost, Port: n.Listeners[at].AdvertisedPort}
		}
	}
	return endpoints
}

// describe advertises the listener's own address or, if that is every interface, the host in the node's name.
func (l listener) describe(nodeName string) stats.Listener {
	address, _ := netip.ParseAddrPort(l.Addr().String()) // Every listener is TCP.
	host := address.Addr().String()
	described := stats.Listener{Protocol: l.protocol, Host: host, Port: int(address.Port())}
	if address.Addr().IsUnspecified() {
		host, _ = os.Hostname() // A node that has none needs the setting.
		if _, named, hasHost := strings.Cut(nodeName, "@"); hasHost {
			host, _, _ = strings.Cut(named, ":")
		}
	}
	described.AdvertisedHost, described.AdvertisedPort = cmp.Or(l.advertised.AdvertisedHost, host), cmp.Or(int(l.advertised.AdvertisedPort), described.Port)
	return described
}
