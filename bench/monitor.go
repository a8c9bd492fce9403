package bench

import (
	"context"
	"fmt"
	"os"
	"runtime"
	"time"

	"github.com/warrenmq/warren/bench/internal/client"
	"github.com/warrenmq/warren/bench/internal/process"
)

const sampleInterval = 100 * time.Millisecond

// monitor samples costs, shows progress, and fails a run that has stalled.
type monitor struct {
	config     *Config
	tally      *tally
	publishers []*publisher

	brokerMeter, ownMeter *meter
	moved                 uint64
	movedAt               time.Duration
	blocked               time.Duration
}

func newMonitor(config *Config, broker client.Endpoint, tally *tally, publishers []*publisher) (*monitor, error) {
	m := &monitor{config: config, tally: tally, publishers: publishers}
	if config.BrokerPID != 0 {
		var err error
		m.brokerMeter, err = newMeter(config.BrokerPID)
		if err != nil && runtime.GOOS == "linux" {
			return nil, fmt.Errorf("measure process %d: %w", config.BrokerPID, err)
		}
	} else if pid, err := process.Listening(broker.Address); err == nil {
		m.brokerMeter, _ = newMeter(pid)
	}
	m.ownMeter, _ = newMeter(os.Getpid()) // A cost that cannot be read is reported as such.
	return m, nil
}

func (m *monitor) watch(done <-chan struct{}, fail context.CancelCauseFunc) {
	progress := newProgress(m.config.Progress)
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
	now := snapshot{at: m.tally.clock(), published: m.tally.published.Load(), consumed: m.tally.consumed.Load(), broker: m.brokerMeter.total()}
	for _, p := range m.publishers {
		now.blockedBy, now.blocked = p.conn.Blocked()
		if now.blocked {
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
	if now.at-m.movedAt < m.config.StallTimeout+m.config.Delay {
		return nil
	}
	if m.config.Mode != Fill && now.consumed < m.tally.toConsume() {
		return fmt.Errorf("messages are missing: %d of %d arrived, and none for %s", now.consumed, m.tally.toConsume(), m.config.StallTimeout)
	}
	return fmt.Errorf("the broker stalled for %s after taking %d messages", m.config.StallTimeout, now.published)
}
