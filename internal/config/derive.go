package config

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/KimMachineGun/automemlimit/memlimit"
)

// The smallest frame size that AMQP allows, and the largest that the server offers.
const (
	MinFrameMax = 4096
	MaxFrameMax = 192 << 10
)

var (
	mechanisms = []string{"PLAIN", "AMQPLAIN", "EXTERNAL", "ANONYMOUS"}
	// absentMechanisms are RabbitMQ's others. Not to offer them lets no one more in.
	absentMechanisms = []string{"RABBIT-CR-DEMO"}
)

// derive settles what depends on more than one setting.
func (l *loader) derive() {
	c := &l.config.AMQP
	if c.FrameMax > MaxFrameMax {
		l.warn(fmt.Sprintf("frame_max is lowered to %d, the most that Warren offers", MaxFrameMax))
		c.FrameMax = MaxFrameMax
	}
	if c.MaxSessions == 0 || c.MaxLinks == 0 {
		l.fail("session_max_per_connection and link_max_per_session are at least 1")
	}
	if c.maxSockets > 0 {
		c.MaxConnections = min(c.maxSockets, cmp.Or(c.MaxConnections, c.maxSockets))
	}
	l.deriveSeed()
	l.deriveImage()
	l.deriveListeners()
	l.deriveProxies()
	l.deriveMechanisms()
	l.deriveAuth()
	l.deriveAlarms()
	l.deriveCluster()
	l.deriveShovels()
}

// deriveSeed keeps the built-in password to this machine under any user's name, as it is under guest.
func (l *loader) deriveSeed() {
	c := l.config
	loopbackUsers, _ := l.table.find("loopback_users")
	named := slices.ContainsFunc(loopbackUsers.given, func(e entry) bool { return e.member == c.Seed.User })
	if l.table.sourceOf("default_pass") == fromDefault && slices.Contains(c.Broker.LoopbackUsers, "guest") && !named {
		c.Seed.LoopbackOnly = true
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
	if l.config.AMQP.AnonymousUser == "none" {
		*offered = slices.DeleteFunc(*offered, func(name string) bool { return name == "ANONYMOUS" })
	}
	if len(*offered) == 0 {
		l.fail("auth_mechanisms: want at least one of PLAIN, AMQPLAIN, EXTERNAL and ANONYMOUS")
	}
}

// deriveAlarms takes an absolute limit over a relative one, unless that has the stronger source.
func (l *loader) deriveAlarms() {
	c, sourceOf := &l.config.Broker, l.table.sourceOf
	if c.totalMemory == 0 {
		c.totalMemory = totalMemory()
	}
	if absolute := sourceOf("vm_memory_high_watermark.absolute"); absolute == fromDefault || absolute < sourceOf("vm_memory_high_watermark.relative") {
		if c.totalMemory == 0 {
			l.warn("there is no memory alarm, as the machine's memory is unknown: set total_memory_available_override_value")
			return
		}
		c.MemoryLimit = share(c.totalMemory, c.memoryRatio)
	}
	// A watermark of zero blocks all publishers, but to the broker zero is no limit.
	c.MemoryLimit = max(c.MemoryLimit, 1)
	if sourceOf("disk_free_limit.absolute") < sourceOf("disk_free_limit.relative") {
		c.DiskFreeLimit = share(c.totalMemory, c.diskRatio)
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
