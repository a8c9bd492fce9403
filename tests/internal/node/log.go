package node

import (
	"bytes"
	"encoding/json"
	"regexp"
	"sync"
)

// crashReport matches the Go runtime's reports, and the stack of a panic that
// was recovered and logged.
var crashReport = regexp.MustCompile(`(?m)^panic: |^fatal error: |WARNING: DATA RACE|panic serving|runtime error: |goroutine \d+ \[running`)

// serverLog collects one process's output and reads its listeners from it.
type serverLog struct {
	ready chan struct{}

	mu        sync.Mutex
	text      []byte
	parsed    int
	isReady   bool
	listeners map[string]string
}

func newServerLog() *serverLog {
	return &serverLog{ready: make(chan struct{}), listeners: map[string]string{}}
}

func (l *serverLog) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.text = append(l.text, p...)
	for !l.isReady {
		line, _, whole := bytes.Cut(l.text[l.parsed:], []byte("\n"))
		if !whole {
			break
		}
		l.parsed += len(line) + 1
		l.parse(line)
	}
	return len(p), nil
}

func (l *serverLog) parse(line []byte) {
	var entry struct{ Msg, Protocol, Address string }
	if json.Unmarshal(line, &entry) != nil {
		return
	}
	switch entry.Msg {
	case "listening":
		l.listeners[entry.Protocol] = entry.Address
	case "ready":
		l.isReady = true
		close(l.ready)
	}
}

func (l *serverLog) address(protocol string) string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.listeners[protocol]
}

func (l *serverLog) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return string(l.text)
}
