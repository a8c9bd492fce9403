package bench

import (
	"context"
	"fmt"
	"os"
	"runtime"
	"time"

	"github.com/warrenmq/warren/bench/internal/process"
)

const sampleInterval = 100 * time.Millisecond

// monitor samples costs, shows progress, and fails a run that has stalled.
type monitor struct {
	*run
	brokerMeter, ownMeter *meter
	moved                 uint64
	movedAt               time.Duration
	blocked               time.Duration
}

func newMonitor(r *run) (*monitor, error) {
	m := &monitor{run: r}
	if r.BrokerPID != 0 {
		var err error
		if m.brokerMeter, err = newMeter(r.BrokerPID); err != nil && runtime.GOOS == "linux" {
			return nil, fmt.Errorf("measure process %d: %w", r.BrokerPID, err)
		}
	} else if pid, err := process.Listening(r.endpoint.Address); err == nil {
		m.brokerMeter, _ = newMeter(pid)
	}
	m.ownMeter, _ = newMeter(os.Getpid()) // A cost that cannot be read is reported as such.
	return m, nil
}

func (m *monitor) watch(done <-chan struct{}, fail context.CancelCauseFunc) {
	progress := newProgress(m.Progress)
	defer progress.clear()
	ticks := time.Tick(sampleInterval)
	for {
		select {
		case <-done:
			m.brokerMeter.sample()
			m.ownMeter.sample()
			return
		case <-ticks:
			now := m.sample()
			progress.update(now)
			if err := m.checkMoving(now); err != nil {
				fail(err)
			}
		}
	}
}

// snapshot is a run's state at one moment.
type snapshot struct {
	at                  time.Duration
	published, consumed uint64
	broker              *Cost
	blocked             bool
	blockedBy           string
}

func (m *monitor) sample() snapshot {
	m.brokerMeter.sample()
	m.ownMeter.sample()
	now := snapshot{at: m.clock(), published: m.published.Load(), consumed: m.consumed.Load(), broker: m.brokerMeter.total()}
	for _, p := range m.publishers {
		if now.blockedBy, now.blocked = p.conn.Blocked(); now.blocked {
			m.blocked += sampleInterval
			break
		}
	}
	return now
}

func (m *monitor) checkMoving(now snapshot) error {
	if moved := now.published + now.consumed; moved != m.moved || now.blocked {
		m.moved, m.movedAt = moved, now.at
	}
	if now.at-m.movedAt < m.StallTimeout+m.Delay {
		return nil
	}
	if m.Mode != Fill && now.consumed < m.toConsume() {
		return fmt.Errorf("messages are missing: %d of %d arrived, and none for %s", now.consumed, m.toConsume(), m.StallTimeout)
	}
	return fmt.Errorf("the broker stalled for %s after taking %d messages", m.StallTimeout, now.published)
}
