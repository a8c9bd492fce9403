package broker

import (
	"cmp"
	"runtime/debug"
	"runtime/metrics"
	"sync/atomic"
	"time"
)

const alarmInterval = 200 * time.Millisecond

// Alarm returns why publishers are blocked, in RabbitMQ's words, or nothing.
func (b *Broker) Alarm() string { return textOf(&b.alarm) }

// OwnAlarm is Alarm without the other nodes' alarms.
func (b *Broker) OwnAlarm() string { return textOf(&b.ownAlarm) }

func textOf(p *atomic.Pointer[string]) string {
	if text := p.Load(); text != nil {
		return *text
	}
	return ""
}

func (b *Broker) watchAlarms() {
	for b.pause(alarmInterval) {
		b.checkAlarms()
	}
}

func (b *Broker) checkAlarms() {
	var reason string
	switch memory, disk := b.lowOnMemory(), b.lowOnDisk(); {
	case memory && disk:
		reason = "low on disk & memory"
	case memory:
		reason = "low on memory"
	case disk:
		reason = "low on disk"
	}
	own := reason // A copy, or nodes would keep each other's alarms going.
	if b.ownAlarm.Store(&own); b.cluster != nil {
		if reason = cmp.Or(reason, b.cluster.Alarm()); b.cluster.Paused() {
			b.meta.Lock()
			for _, session := range b.sessions {
				session.client.Disconnect(errPaused())
			}
			b.meta.Unlock()
		}
	}
	if reason == b.Alarm() {
		return
	}
	if reason == "" {
		b.alarm.Store(nil)
		b.logger.Info("the alarm has cleared: publishers may go on")
	} else {
		b.alarm.Store(&reason)
		b.logger.Warn("alarm: blocking publishers", "reason", reason)
	}
	b.meta.Lock()
	defer b.meta.Unlock()
	for _, session := range b.sessions {
		session.client.AlarmChanged()
	}
}

func (b *Broker) lowOnDisk() bool {
	if b.store.Full() || b.options.DiskFreeLimit == 0 {
		return b.store.Full()
	}
	free, err := b.store.FreeBytes()
	return err == nil && free < b.options.DiskFreeLimit
}

func (b *Broker) lowOnMemory() bool {
	if b.options.MemoryLimit == 0 || heapInUse() <= b.options.MemoryLimit {
		return false
	}
	debug.FreeOSMemory() // Garbage is no reason to block, and blocked publishers would never cause a collection.
	return heapInUse() > b.options.MemoryLimit
}

// heapInUse is the memory that the Go runtime holds. Mapped segment pages do
// not count, as the kernel takes those back when it needs them.
func heapInUse() int64 {
	samples := [...]metrics.Sample{{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}}
	metrics.Read(samples[:])
	return int64(samples[0].Value.Uint64() - samples[1].Value.Uint64())
}
