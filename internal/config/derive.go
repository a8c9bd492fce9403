package config

import (
	"cmp"
	"fmt"
	"net"
	"slices"

	"github.com/KimMachineGun/automemlimit/memlimit"

	"github.com/warrenmq/warren/amqp"
)

var (
	mechanisms = []string{"PLAIN", "AMQPLAIN", "EXTERNAL"}
	// absentMechanisms are RabbitMQ's others. Not to offer them lets no one more in.
	absentMechanisms = []string{"ANONYMOUS", "RABBIT-CR-DEMO"}
)

// derive settles what depends on more than one setting.
func (l *loader) derive() {
	c := l.config
	if c.AMQP.FrameMax > amqp.MaxFrameMax {
		l.warn(fmt.Sprintf("frame_max is lowered to %d, the most that Warren offers", amqp.MaxFrameMax))
		c.AMQP.FrameMax = amqp.MaxFrameMax
	}
	l.deriveListeners()
	l.deriveProxies()
	l.deriveMechanisms()
	l.deriveAlarms()
	l.deriveCluster()
	l.deriveShovels()
}

func (l *loader) deriveListeners() {
	c := l.config
	if l.table.sourceOf("management.tcp.ip", "management.tcp.port") > l.table.sourceOf("listeners.http") {
		c.ListenHTTP = []string{net.JoinHostPort(c.http.ip, cmp.Or(c.http.port, "15672"))}
	}
	if l.table.sourceOf("management.ssl.ip", "management.ssl.port") > l.table.sourceOf("listeners.https") {
		c.ListenHTTPS = []string{net.JoinHostPort(c.https.ip, cmp.Or(c.https.port, "15671"))}
	}
	if len(c.ListenAMQPS) > 0 {
		l.deriveTLS("ssl_options.", &c.AMQPTLS)
	} else if c.AMQPTLS.CertFile != "" {
		l.warn("ssl_options has no effect without listeners.ssl")
	}
	if len(c.ListenHTTPS) > 0 {
		l.deriveTLS("management.ssl.", &c.HTTPTLS)
	} else if c.HTTPTLS.CertFile != "" {
		l.warn("management.ssl has no effect without management.ssl.port")
	}
}

func (l *loader) deriveProxies() {
	switch c := l.config; {
	case c.proxyProtocol && len(c.TrustedProxies) == 0:
		l.fail("proxy_protocol is on, but no proxy is trusted: list their addresses, as in trusted_proxies.1 = 10.0.0.0/24")
	case !c.proxyProtocol && len(c.TrustedProxies) > 0:
		l.warn("trusted_proxies is ignored, as proxy_protocol is off")
		c.TrustedProxies = nil
	}
}

func (l *loader) deriveMechanisms() {
	offered := &l.config.AMQP.Mechanisms
	for _, name := range absentMechanisms {
		if at := slices.Index(*offered, name); at >= 0 {
			l.warn("auth_mechanisms: Warren does not offer " + name)
			*offered = slices.Delete(*offered, at, at+1)
		}
	}
	if len(*offered) == 0 {
		l.fail("auth_mechanisms: want at least one of PLAIN, AMQPLAIN and EXTERNAL")
	}
}

// deriveAlarms takes an absolute limit over a relative one, unless that has the stronger source.
func (l *loader) deriveAlarms() {
	c, sourceOf := l.config, l.table.sourceOf
	if c.totalMemory == 0 {
		c.totalMemory = totalMemory()
	}
	if absolute := sourceOf("vm_memory_high_watermark.absolute"); absolute == fromDefault || absolute < sourceOf("vm_memory_high_watermark.relative") {
		if c.totalMemory == 0 {
			l.warn("there is no memory alarm, as the machine's memory is unknown: set total_memory_available_override_value")
			return
		}
		c.Broker.MemoryLimit = share(c.totalMemory, c.memoryRatio)
	}
	// A watermark of zero blocks all publishers, but to the broker zero is no limit.
	c.Broker.MemoryLimit = max(c.Broker.MemoryLimit, 1)
	if sourceOf("disk_free_limit.absolute") < sourceOf("disk_free_limit.relative") {
		c.Broker.DiskFreeLimit = share(c.totalMemory, c.diskRatio)
	}
}

func share(total int64, ratio float64) int64 { return int64(min(float64(total)*ratio, maxSize)) }

// totalMemory returns the lesser of the machine's memory and the cgroup's limit, or zero if neither is known.
func totalMemory() int64 {
	total, _ := memlimit.FromSystem() // It is zero on failure.
	if limit, err := memlimit.FromCgroup(); err == nil && (total == 0 || limit < total) {
		total = limit
	}
	return int64(min(total, maxSize))
}
