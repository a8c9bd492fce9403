package broker

import (
	"sync"
	"sync/atomic"

	"github.com/warrenmq/warren/internal/stats"
)

// traffic is what this node's clients have done in a virtual host.
type traffic struct {
	events                           stats.Tally
	routed, receivedBytes, sentBytes atomic.Uint64

	// The exits pointer changes under both mu and the tables' lock.
	mu    sync.Mutex
	exits *stats.ExitTally
}

func (t *traffic) countExit(exit stats.Exit, messages uint64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.exits.Add(exit, messages)
}

// read is for a caller that holds the tables' lock.
func (t *traffic) read() *stats.VHost {
	return &stats.VHost{
		Messages:      t.events.Read(),
		Exits:         t.exits.Read(),
		Routed:        stats.Counter{Count: t.routed.Load()},
		ReceivedBytes: stats.Counter{Count: t.receivedBytes.Load()},
		SentBytes:     stats.Counter{Count: t.sentBytes.Load()},
	}
}

// close is the last read, and has any later exits counted elsewhere.
func (t *traffic) close(later *stats.ExitTally) *stats.VHost {
	t.mu.Lock()
	defer t.mu.Unlock()
	last := t.read()
	t.exits = later
	return last
}

// queueChurn counts the declarations by this node's clients, and the queues that were made and deleted here.
type queueChurn struct{ declared, created, deleted atomic.Uint64 }

// CountBytes counts a read from the session's socket, or a write to it.
func (s *Session) CountBytes(received, sent int) {
	node := &s.broker.tables.traffic
	if received > 0 {
		node.reads.Add(1)
		s.vhost.traffic.receivedBytes.Add(uint64(received))
	}
	if sent > 0 {
		node.writes.Add(1)
		s.vhost.traffic.sentBytes.Add(uint64(sent))
	}
}

// CountLogin counts a client's try.
func (b *Broker) CountLogin(protocol stats.Protocol, admitted bool) {
	counts := &b.tables.traffic.byProtocol[protocol]
	if admitted {
		counts.logins.Add(1)
	} else {
		counts.refusedLogins.Add(1)
	}
}

// nodeTraffic is a stats.Traffic that any goroutine may add to.
type nodeTraffic struct {
	byProtocol    [stats.Protocols]protocolTraffic
	deaths        [stats.QueueTypes][stats.Strategies]stats.ExitTally
	reads, writes atomic.Uint64
}

type protocolTraffic struct {
	byType                [stats.QueueTypes]stats.Tally
	routed, toConfirm     atomic.Uint64
	sizes                 [len(stats.Sizes{}.Counts)]atomic.Uint64
	bodyBytes             atomic.Uint64
	logins, refusedLogins atomic.Uint64
}

func (t *protocolTraffic) addSizes(sizes *stats.Sizes) {
	for bucket, count := range sizes.Counts {
		if count > 0 {
			t.sizes[bucket].Add(count)
		}
	}
	t.bodyBytes.Add(sizes.Bytes)
}

func (t *protocolTraffic) read() stats.ProtocolTraffic {
	read := stats.ProtocolTraffic{Routed: t.routed.Load(), ToConfirm: t.toConfirm.Load(), Logins: t.logins.Load(), RefusedLogins: t.refusedLogins.Load()}
	for kind := range t.byType {
		read.ByType[kind] = t.byType[kind].Read()
	}
	for bucket := range t.sizes {
		read.Sizes.Counts[bucket] = t.sizes[bucket].Load()
	}
	read.Sizes.Bytes = t.bodyBytes.Load()
	return read
}

func (t *nodeTraffic) countDeaths(q *Queue, exit stats.Exit, messages uint64) {
	strategy := stats.NoDeadLetters
	switch config := &q.settings.Load().Queue; {
	case config.DeadLetters && config.AtLeastOnce:
		strategy = stats.AtLeastOnce
	case config.DeadLetters:
		strategy = stats.AtMostOnce
	}
	t.deaths[q.kind()][strategy].Add(exit, messages)
}

func (t *nodeTraffic) read() *stats.Traffic {
	read := &stats.Traffic{Packets: stats.Packets{Received: t.reads.Load(), Sent: t.writes.Load()}}
	for protocol := range t.byProtocol {
		read.ByProtocol[protocol] = t.byProtocol[protocol].read()
	}
	for kind := range t.deaths {
		for strategy := range t.deaths[kind] {
			read.Deaths[kind][strategy] = t.deaths[kind][strategy].Read()
		}
	}
	return read
}
