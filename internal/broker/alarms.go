package broker

import (
	"cmp"
	"log/slog"
	"runtime/debug"
	"runtime/metrics"
	"sync/atomic"
	"time"

	"github.com/warrenmq/warren/internal/wake"
	"github.com/warrenmq/warren/segment"
)

const alarmInterval = 200 * time.Millisecond

// alarms watches the memory, the disk and the cluster, and tells the sessions when they must stop publishing, or go.
type alarms struct {
	memoryLimit, diskFreeLimit int64
	life                       *lifetime
	disk                       *segment.Store
	cluster                    Cluster
	sessions                   *sessionRegistry
	events                     *Events
	logger                     *slog.Logger
	// own is this node's reason to block publishers, and anywhere any node's. Each is empty if there is none.
	own, anywhere atomic.Pointer[string]
}

func newAlarms(options *Options, life *lifetime, disk *segment.Store, cluster Cluster, sessions *sessionRegistry, events *Events) *alarms {
	a := &alarms{
		memoryLimit: options.MemoryLimit, diskFreeLimit: options.DiskFreeLimit,
		life: life, disk: disk, cluster: cluster, sessions: sessions, events: events, logger: options.Logger,
	}
	a.own.Store(new(string))
	a.anywhere.Store(new(string))
	return a
}

func (a *alarms) watch() {
	for wake.Pause(a.life.running, alarmInterval) {
		a.check()
	}
}

func (a *alarms) check() {
	// Other nodes are told only of this one's own, or they would keep each other's alarms going.
	own := a.ownReason()
	a.events.announceAlarms(*a.own.Swap(&own), own)
	if a.cluster.Paused() {
		a.sessions.disconnect(errPaused, func(*Session) bool { return true })
	}
	reason := cmp.Or(own, a.cluster.Alarm())
	if before := a.anywhere.Swap(&reason); *before == reason {
		return
	}
	if reason == "" {
		a.logger.Info("the alarm has cleared: publishers may go on")
	} else {
		a.logger.Warn("alarm: blocking publishers", "reason", reason)
	}
	a.sessions.announceAlarm()
}

func (a *alarms) ownReason() string {
	switch memory, disk := a.lowOnMemory(), a.lowOnDisk(); {
	case memory && disk:
		return "low on disk & memory"
	case memory:
		return "low on memory"
	case disk:
		return "low on disk"
	}
	return ""
}

func (a *alarms) lowOnDisk() bool {
	if a.disk.Full() {
		return true
	}
	if a.diskFreeLimit == 0 {
		return false
	}
	free, err := a.disk.FreeBytes()
	return err == nil && free < a.diskFreeLimit
}

func (a *alarms) lowOnMemory() bool {
	if a.memoryLimit == 0 || heapInUse() <= a.memoryLimit {
		return false
	}
	debug.FreeOSMemory() // Garbage is no reason to block, and blocked publishers would never cause a collection.
	return heapInUse() > a.memoryLimit
}

// heapInUse is the memory that the Go runtime holds. Mapped segment pages do
// not count, as the kernel takes those back when it needs them.
func heapInUse() int64 {
	samples := [...]metrics.Sample{{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}}
	metrics.Read(samples[:])
	return int64(samples[0].Value.Uint64() - samples[1].Value.Uint64())
}
