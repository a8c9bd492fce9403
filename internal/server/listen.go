package server

import (
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"slices"

	"github.com/warrenmq/warren/internal/config"
)

// metricsProtocol is RabbitMQ's name for it.
const metricsProtocol = "http/prometheus"

// service is one protocol, and where it is served.
type service struct {
	protocol  string
	addresses []string
	// option is what a user changes to move it.
	option string
	// certificates is nil without TLS.
	certificates *certificates
	// advertised is for the stream protocol.
	advertised config.StreamListener
}

type listener struct {
	net.Listener
	service
}

func servicesOf(c *config.Config, logger *slog.Logger) (services []service, err error) {
	amqps := service{protocol: "amqps", addresses: c.Listen.AMQPS, option: "listeners.ssl"}
	https := service{protocol: "https", addresses: c.Listen.HTTPS, option: "management.ssl.port"}
	if len(amqps.addresses) > 0 {
		amqps.certificates, err = loadCertificates(c.Listen.AMQPTLS, logger)
	}
	streamTLS := service{protocol: streamTLSProtocol, addresses: c.Stream.TLS.Addresses, option: "stream.listeners.ssl", advertised: c.Stream.TLS}
	if err == nil && len(streamTLS.addresses) > 0 {
		streamTLS.certificates, err = loadCertificates(c.Listen.AMQPTLS, logger)
	}
	if err == nil && len(https.addresses) > 0 {
		https.certificates, err = loadCertificates(c.Listen.HTTPTLS, logger)
	}
	return []service{
		{protocol: "amqp", addresses: c.Listen.AMQP, option: "--amqp-listen"}, amqps,
		{protocol: streamProtocol, addresses: c.Stream.Plain.Addresses, option: "--stream-listen", advertised: c.Stream.Plain}, streamTLS,
		{protocol: "http", addresses: c.Listen.HTTP, option: "--http-listen"}, https,
		{protocol: metricsProtocol, addresses: c.Listen.Metrics.Addresses, option: "prometheus.tcp.port"}, clusterService(c),
	}, err
}

// listen binds every address, or none.
func listen(services []service) (listeners []listener, err error) {
	for _, s := range services {
		for _, address := range s.addresses {
			socket, err := net.Listen(s.network(address), address)
			if err != nil {
				closeAll(listeners)
				if failure, is := errors.AsType[*net.OpError](err); is {
					err = failure.Err
				}
				return nil, fmt.Errorf("cannot listen for %s on %s: %w (%s sets the address)", s.protocol, address, err, s.option)
			}
			listeners = append(listeners, listener{socket, s})
		}
	}
	return listeners, nil
}

// network keeps Go from opening 0.0.0.0 to IPv6, or :: to IPv4 when 0.0.0.0 is listed too.
func (s service) network(address string) string {
	parsed, err := netip.ParseAddrPort(address)
	switch {
	case err == nil && parsed.Addr().Is4():
		return "tcp4"
	case err == nil && slices.Contains(s.addresses, netip.AddrPortFrom(netip.IPv4Unspecified(), parsed.Port()).String()):
		return "tcp6"
	}
	return "tcp"
}

func closeAll(listeners []listener) {
	for _, l := range listeners {
		_ = l.Close() // Nothing was accepted.
	}
}
