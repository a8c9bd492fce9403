package config

import (
	"cmp"
	"net"
	"net/netip"
	"slices"
)

// Listeners is where a node takes clients.
type Listeners struct {
	// The addresses to serve, as HOST:PORT.
	AMQP, AMQPS, HTTP, HTTPS []string
	AMQPTLS, HTTPTLS         TLS
	// TrustedProxies is empty unless the PROXY protocol is on.
	TrustedProxies []netip.Prefix
	Metrics        Metrics

	// What derive turns into the fields above.
	proxyProtocol bool
	http, https   endpoint
}

// Metrics is the listener for Prometheus, which asks for no login.
type Metrics struct {
	Addresses []string
	// ShowsNames lets it name queues and clients, and PerObject has it do that at /metrics too.
	ShowsNames, PerObject bool

	endpoint endpoint
}

// endpoint is an address as the management keys give it. Either half may be empty.
type endpoint struct{ ip, port string }

func defaultListeners() Listeners {
	return Listeners{AMQP: []string{"127.0.0.1:5672"}, HTTP: []string{"127.0.0.1:15672"}, AMQPTLS: defaultTLS(), HTTPTLS: defaultTLS()}
}

func listenerSettings(c *Listeners) table {
	return table{
		{key: "listeners.tcp", field: list(&c.AMQP, address), flag: "amqp-listen", usage: "`addresses` for AMQP clients, or none"},
		{key: "listeners.ssl", field: list(&c.AMQPS, address)},
		{key: "listeners.http", field: list(&c.HTTP, address), flag: "http-listen", usage: "`addresses` for the HTTP API, or none"},
		{key: "listeners.https", field: list(&c.HTTPS, address)},
		{key: "management.tcp.ip", aliases: []string{"management.listener.ip"}, field: scalar(&c.http.ip, host)},
		{key: "management.tcp.port", aliases: []string{"management.listener.port"}, field: scalar(&c.http.port, port)},
		{key: "management.ssl.ip", field: scalar(&c.https.ip, host)},
		{key: "management.ssl.port", field: scalar(&c.https.port, port)},
		{key: "prometheus.tcp.listener", field: list(&c.Metrics.Addresses, address)},
		{key: "prometheus.tcp.ip", field: scalar(&c.Metrics.endpoint.ip, host)},
		{key: "prometheus.tcp.port", field: scalar(&c.Metrics.endpoint.port, port)},
		{key: "prometheus.return_per_object_metrics", field: scalar(&c.Metrics.PerObject, boolean)},
		{key: "proxy_protocol", field: scalar(&c.proxyProtocol, boolean)},
		{key: "trusted_proxies", field: list(&c.TrustedProxies, network)},
	}
}

func (l *loader) deriveListeners() {
	c, sourceOf := &l.config.Listen, l.table.sourceOf
	l.deriveNodeAddress()
	l.deriveMetrics()
	l.deriveStream()
	if sourceOf("management.tcp.ip", "management.tcp.port") > sourceOf("listeners.http") {
		c.HTTP = []string{net.JoinHostPort(c.http.ip, cmp.Or(c.http.port, "15672"))}
	}
	if sourceOf("management.ssl.ip", "management.ssl.port") > sourceOf("listeners.https") {
		c.HTTPS = []string{net.JoinHostPort(c.https.ip, cmp.Or(c.https.port, "15671"))}
	}
	// Plain HTTP that nobody asked for would be a way around HTTPS and its client certificates.
	if len(c.HTTPS) > 0 && sourceOf("listeners.http", "management.tcp.ip", "management.tcp.port") < fromFile {
		c.HTTP = nil
	}
	if len(c.AMQPS) > 0 || len(l.config.Stream.TLS.Addresses) > 0 {
		l.deriveTLS("ssl_options.", &c.AMQPTLS)
	} else if c.AMQPTLS.CertFile != "" {
		l.warn("ssl_options has no effect without listeners.ssl")
	}
	if len(c.HTTPS) > 0 {
		l.deriveTLS("management.ssl.", &c.HTTPTLS)
	} else if c.HTTPTLS.CertFile != "" {
		l.warn("management.ssl has no effect without management.ssl.port")
	}
}

// deriveMetrics names no object on a listener that only the image has opened.
func (l *loader) deriveMetrics() {
	c, sourceOf := &l.config.Listen.Metrics, l.table.sourceOf
	listed, halves := sourceOf("prometheus.tcp.listener"), sourceOf("prometheus.tcp.ip", "prometheus.tcp.port")
	c.ShowsNames = max(listed, halves, sourceOf("prometheus.return_per_object_metrics")) >= fromFile
	if halves > listed || listed == fromDefault && slices.Contains(l.plugins, MetricsPlugin) {
		c.Addresses = []string{net.JoinHostPort(c.endpoint.ip, cmp.Or(c.endpoint.port, "15692"))}
	}
}

// deriveNodeAddress applies the variables by which RabbitMQ moves its default listener. As there, a file's listeners win.
func (l *loader) deriveNodeAddress() {
	c := &l.config.Listen
	for _, name := range []string{nodeAddressVariable, nodePortVariable} {
		value := l.environment[name]
		if value == "" {
			continue
		}
		if l.table.sourceOf("listeners.tcp") >= fromFile || len(c.AMQP) != 1 {
			l.warn(name + " is ignored, as listeners.tcp is set")
			continue
		}
		ip, number, err := net.SplitHostPort(c.AMQP[0])
		if name == nodePortVariable {
			number, err = port(value)
		} else if value != "auto" {
			ip, err = host(value)
		}
		if err != nil {
			l.fail("%s: %w, not %.80q", name, err, value)
			return
		}
		c.AMQP = []string{net.JoinHostPort(ip, number)}
	}
}

func (l *loader) deriveProxies() {
	switch c := &l.config.Listen; {
	case c.proxyProtocol && len(c.TrustedProxies) == 0:
		l.fail("proxy_protocol is on, but no proxy is trusted: list their addresses, as in trusted_proxies.1 = 10.0.0.0/24")
	case !c.proxyProtocol && len(c.TrustedProxies) > 0:
		l.warn("trusted_proxies is ignored, as proxy_protocol is off")
		c.TrustedProxies = nil
	}
}
