package repair

import (
	"bufio"
	"encoding/json"
	"errors"
	"io"

	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/meta"
	"github.com/warrenmq/warren/internal/policy"
	"github.com/warrenmq/warren/internal/queue"
	"github.com/warrenmq/warren/internal/queue/fsm"
	"github.com/warrenmq/warren/segment"
)

// exportVersion is on every line, so that any lines of an export are an export.
const exportVersion = 1

// Content is a message in JSON. Its properties, in wire form, and its body are base64.
type Content struct {
	Exchange   Text `json:"exchange"`
	RoutingKey Text `json:"routing_key"`
	// Time is when it arrived, and TTL its time to live or delay, both in milliseconds.
	Time int64  `json:"time"`
	TTL  *int64 `json:"ttl,omitempty"`
	// FinalTTL says that TTL includes the queue's. Otherwise an import applies the queue's too.
	FinalTTL  bool `json:"final_ttl,omitempty"`
	Mandatory bool `json:"mandatory,omitempty"`
	Replayed  bool `json:"replayed,omitempty"`
	// DueAt is set for a message that its queue is delaying.
	DueAt int64 `json:"due_at,omitempty"`
	// Format is the tag that says how to read the properties. Hidden has any BCC header or filter value.
	Format     message.Format `json:"format,omitempty"`
	Hidden     []byte         `json:"hidden,omitempty"`
	Properties []byte         `json:"properties"`
	Body       []byte         `json:"body"`
}

func contentOf(m *message.Message) Content {
	c := Content{
		Exchange: Text(m.Exchange), RoutingKey: Text(m.RoutingKey), Time: m.Time, FinalTTL: !m.InheritsTTL,
		Mandatory: m.Mandatory, Replayed: m.Replayed, DueAt: m.DueAt, Format: m.Format, Hidden: m.Hidden, Properties: m.Properties, Body: m.Body,
	}
	if m.HasTTL {
		c.TTL = new(m.TTL)
	}
	if c.Body == nil {
		c.Body = []byte{}
	}
	return c
}

// line is one message of an export.
type line struct {
	Version int  `json:"version"`
	VHost   Text `json:"vhost"`
	Queue   Text `json:"queue"`
	Delayed bool `json:"delayed_exchange,omitempty"`
	// Declaration is on a queue's first line, in the metadata's encoding.
	Declaration []byte `json:"declaration,omitempty"`
	Redelivered bool   `json:"redelivered,omitempty"`
	Returns     uint32 `json:"delivery_count,omitempty"`
	// DeadLetter is the reason, for a message that waits to be dead-lettered.
	DeadLetter string `json:"dead_letter,omitempty"`
	// LeftAs and LeftAt are set for a message of the history.
	LeftAs string `json:"left_as,omitempty"`
	LeftAt int64  `json:"left_at,omitempty"`
	// Offset is set for a stream's, and Positions on its first line.
	Offset    *uint64    `json:"offset,omitempty"`
	Positions []position `json:"positions,omitempty"`
	Content
}

// position is a named reader's.
type position struct {
	Name   Text   `json:"name"`
	Offset uint64 `json:"offset"`
}

// Transfer counts what Export or Import did.
type Transfer struct {
	Queues   int    `json:"queues"`
	Messages uint64 `json:"messages"`
	// Lost counts the live messages that Export could not read.
	Lost uint64 `json:"lost"`
	// Unfetched counts those that it left out because this replica has yet to fetch them.
	Unfetched uint64 `json:"unfetched,omitempty"`
}

// Export writes the chosen queues' history and live messages as JSON lines.
func Export(options Options, out io.Writer) (done Transfer, err error) {
	buffered := bufio.NewWriterSize(out, 256<<10)
	encoder := json.NewEncoder(buffered)
	encoder.SetEscapeHTML(false)
	err = withStore(options, reading, func(s *store) error {
		targets, failures := s.targets()
		s.beginProgress(targets)
		for _, t := range targets {
			err := s.withQueue(t, func(q *queue.Offline) error { return s.exportQueue(t, q, encoder, &done) })
			failures = errors.Join(failures, err)
			if err := buffered.Flush(); err != nil {
				return err
			}
		}
		return failures
	})
	return done, err
}

func (s *store) exportQueue(t *target, q *queue.Offline, encoder *json.Encoder, done *Transfer) error {
	next := line{Version: exportVersion, VHost: t.VHost, Queue: t.Queue, Delayed: t.Delayed}
	if t.entity == nil {
		next.VHost, next.Queue = "/", Text(recoveredName(t.id))
	} else {
		next.Declaration = portable(t.entity)
	}
	before := done.Messages
	config := s.settingsOf(t).Queue
	for _, p := range q.Positions() {
		next.Positions = append(next.Positions, position{Text(p.Name), uint64(p.Next)})
	}
	lost, err := q.Each(func(id segment.MessageID, stored *message.Message, fate fsm.Fate) error {
		m := new(*stored)
		if m.InheritsTTL && t.declared {
			config.InheritedTTL.Bound(m)
		}
		next.Content = contentOf(m)
		next.Redelivered, next.Returns = fate.Delivered, fate.Returns
		next.DeadLetter = ""
		if fate.Doomed && !t.Delayed {
			next.DeadLetter = fate.Reason.String()
		}
		next.LeftAs, next.LeftAt = fate.Left.How.String(), fate.Left.By
		if config.IsStream() {
			next.Offset = new(uint64(id))
		}
		err := encoder.Encode(&next)
		next.Declaration, next.Positions = nil, nil
		done.Messages++
		s.Progress.Advance(int64(len(m.Body)))
		return err
	})
	var unfetched uint64
	if err == nil && lost > 0 && s.isReplica(t, q) {
		unfetched, err = s.countUnfetched(t, q)
	}
	done.Lost += lost - unfetched
	done.Unfetched += unfetched
	if done.Messages > before {
		done.Queues++
	}
	return err
}

// settingsOf returns empty ones for a delaying exchange.
func (s *store) settingsOf(t *target) *policy.Settings {
	q, isQueue := t.entity.(*meta.Queue)
	if !isQueue {
		return new(policy.Settings)
	}
	s.meta.Lock()
	defer s.meta.Unlock()
	return policy.ForStoredQueue(&s.meta.State, q)
}
