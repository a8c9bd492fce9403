package broker

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/warrenmq/warren/internal/stats"
)

const (
	// A queue logs each reason at once, and then sums it up this often.
	exitLogInterval = 10 * time.Second
	// maxExitLines bounds the queues and reasons that are told apart in one interval.
	maxExitLines = 100
)

// exitLog tells of messages that leave with no ack, at a bounded rate. It
// writes from a timer's goroutine, as its callers hold their queues' locks.
type exitLog struct {
	logger *slog.Logger
	// writing keeps close from returning while a timer still writes.
	writing sync.Mutex

	mu sync.Mutex
	// lines has each line that has been written lately, or is about to be.
	lines map[exitLine]*pendingExits
}

// exitLine has no resource if it stands for all those past maxExitLines.
type exitLine struct {
	from resource
	exit stats.Exit
}

type pendingExits struct {
	count uint64
	timer *time.Timer
}

// count counts messages that have left a queue or an exchange in a virtual host, and has them logged.
func (l *exitLog) count(v *vhost, from resource, exit stats.Exit, messages uint64) {
	v.traffic.countExit(exit, messages)
	l.note(exitLine{from, exit}, messages)
}

func (l *exitLog) note(line exitLine, messages uint64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.lines[line] == nil && len(l.lines) >= maxExitLines {
		line.from = resource{}
	}
	if l.lines[line] == nil {
		if l.lines == nil {
			l.lines = map[exitLine]*pendingExits{}
		}
		l.lines[line] = &pendingExits{timer: time.AfterFunc(0, func() { l.flush(line) })}
	}
	l.lines[line].count += messages
}

// flush writes a line if it has counted anything since the last time, and otherwise forgets it.
func (l *exitLog) flush(line exitLine) {
	l.writing.Lock()
	defer l.writing.Unlock()
	var count uint64
	l.mu.Lock()
	if pending := l.lines[line]; pending != nil && pending.count > 0 {
		count = pending.count
		pending.count = 0
		pending.timer.Reset(exitLogInterval)
	} else {
		delete(l.lines, line)
	}
	l.mu.Unlock()
	l.write(line, count)
}

func (l *exitLog) close() {
	l.writing.Lock()
	defer l.writing.Unlock()
	l.mu.Lock()
	lines := l.lines
	l.lines = nil
	l.mu.Unlock()
	for line, pending := range lines {
		pending.timer.Stop()
		l.write(line, pending.count)
	}
}

func (l *exitLog) write(line exitLine, count uint64) {
	if count == 0 {
		return
	}
	level, what, from := slog.LevelInfo, "dropped messages", "other queues"
	switch line.exit {
	case stats.DeadLetterUnroutable, stats.DeadLetterCycle, stats.DeadLetterRefused, stats.Damaged:
		level = slog.LevelWarn
	}
	if !line.exit.Drops() {
		what = "forwarded messages"
	}
	if line.from != (resource{}) {
		from = line.from.String()
	}
	l.logger.Log(context.Background(), level, what, "from", from, "reason", line.exit.String(), "count", count)
}
