package broker

import (
	"log/slog"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/segment"
)

// maxNoticeBytes bounds the notices that wait. More are dropped, as those who cause them must not wait for those who watch.
const maxNoticeBytes = 32 << 20

// notice is a message of the broker's own: an event, or a trace.
type notice struct {
	vhost   *vhost
	message message.Message
}

// noticeSender publishes notices in order. Its post may be called under any lock.
type noticeSender struct {
	life   *lifetime
	tables *tables
	logger *slog.Logger
	warns  rate.Sometimes

	mu      sync.Mutex
	waiting []notice
	// bytes includes those that are being sent. While there are any, one goroutine runs.
	bytes int
}

func newNoticeSender(life *lifetime, t *tables, logger *slog.Logger) *noticeSender {
	return &noticeSender{life: life, tables: t, logger: logger, warns: rate.Sometimes{Interval: 10 * time.Second}}
}

func (n *notice) size() int {
	const overhead = 256
	return overhead + len(n.message.Properties) + len(n.message.Body)
}

// post keeps the body.
func (s *noticeSender) post(v *vhost, exchange, key string, properties *message.Properties, body []byte) {
	n := notice{v, message.Message{
		Time: time.Now().UnixMilli(), Exchange: []byte(exchange), RoutingKey: []byte(key[:min(len(key), maxNameBytes)]),
		Properties: properties.Append(nil), Body: body,
	}}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.bytes+n.size() > maxNoticeBytes {
		s.warnOfDrop(exchange, "too many wait")
		return
	}
	if s.bytes == 0 {
		s.life.start(s.run)
	}
	s.waiting = append(s.waiting, n)
	s.bytes += n.size()
}

func (s *noticeSender) warnOfDrop(exchange, reason string) {
	s.warns.Do(func() { s.logger.Warn("dropped events or traces", "exchange", exchange, "reason", reason) })
}

// next returns nothing once all have been sent.
func (s *noticeSender) next(sentBytes int) (taken []notice) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.bytes -= sentBytes
	taken, s.waiting = s.waiting, nil
	return taken
}

func (s *noticeSender) run() {
	finder, batches := routeFinder{tables: s.tables}, new(batcher)
	for taken := s.next(0); len(taken) > 0; {
		sentBytes := 0
		for i := range taken {
			sentBytes += taken[i].size()
			s.send(&taken[i], &finder, batches)
		}
		batches.flush()
		taken = s.next(sentBytes)
	}
}

func (s *noticeSender) send(n *notice, finder *routeFinder, batches *batcher) {
	m := &n.message
	if finder.parsed.Read(m) != nil || m.EnvelopeBytes() > segment.MaxEnvelopeBytes {
		s.warnOfDrop(string(m.Exchange), "its headers are too large, or nest too deep")
		return
	}
	finder.vhost = n.vhost
	finder.findByName(string(m.Exchange), false)
	how := storage{persistent: finder.parsed.Persistent(), delay: finder.route.delay, delayedProperties: m.Properties}
	batches.add(m, finder.route.queues, &how)
}
