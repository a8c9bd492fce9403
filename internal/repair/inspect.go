package repair

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/warrenmq/warren/internal/queue"
	"github.com/warrenmq/warren/segment"
)

// Usage is what a queue or a segment holds. Live bytes are an estimate, by span.
type Usage struct {
	Messages  uint64 `json:"messages"`
	LiveBytes int64  `json:"live_bytes"`
	DeadBytes int64  `json:"dead_bytes"`
}

// QueueInfo describes one queue's log.
type QueueInfo struct {
	Identity
	Usage
	Lost     uint64        `json:"lost"`
	Declared bool          `json:"declared"`
	Sealed   bool          `json:"sealed"`
	Segments []SegmentInfo `json:"segments"`
	// Replication is nil for a log that is not replicated.
	Replication *Replication `json:"replication,omitempty"`
}

// SegmentInfo describes one file.
type SegmentInfo struct {
	Number uint64 `json:"number"`
	File   string `json:"file"`
	Usage
	Compressed bool `json:"compressed"`
	Damaged    bool `json:"damaged"`
	// Fetched says that its messages came from a peer.
	Fetched bool `json:"fetched,omitempty"`
}

// Inspect describes the chosen queues and their segments.
func Inspect(options Options) (queues []QueueInfo, err error) {
	err = withStore(options, reading, func(s *store) error {
		targets, err := s.targets()
		if err != nil {
			return err
		}
		queues = make([]QueueInfo, len(targets))
		return s.eachTarget(targets, func(i int) error {
			queues[i] = QueueInfo{Identity: targets[i].Identity, Declared: targets[i].declared, Segments: []SegmentInfo{}}
			return s.withQueue(targets[i], func(q *queue.Offline) error { return s.describe(&queues[i], targets[i], q) })
		})
	})
	return queues, err
}

func (s *store) describe(info *QueueInfo, t *target, q *queue.Offline) error {
	e, err := s.examineQueue(t, q, noIndex)
	if err != nil {
		return err
	}
	info.Messages, info.Lost, info.Sealed = e.Messages, e.Lost, q.Recovery.Clean
	if len(e.Replicas) > 0 {
		info.Replication = &e.Replicas[0].Replication
	}
	for _, f := range e.files {
		usage := Usage{Messages: f.liveCount, LiveBytes: f.liveBytes + f.bodyBytes, DeadBytes: f.end - f.liveBytes}
		info.LiveBytes += usage.LiveBytes
		info.DeadBytes += usage.DeadBytes
		info.Segments = append(info.Segments, SegmentInfo{
			Number: f.file.Number, File: s.relative(f.file.Path()), Usage: usage,
			Compressed: f.compressed, Damaged: len(f.gaps) > 0, Fetched: f.file.Fetched(),
		})
	}
	return nil
}

// RecordInfo describes one record, or a gap between two.
type RecordInfo struct {
	Offset int64     `json:"offset"`
	Bytes  int64     `json:"bytes"`
	Kind   string    `json:"kind"`
	Index  uint64    `json:"index"`
	Term   uint64    `json:"term"`
	Synced uint64    `json:"synced"`
	Time   time.Time `json:"time"`
	// Detail says in words what an entry does.
	Detail string `json:"detail,omitempty"`
	// Messages are there only for a record that was asked for by offset.
	Messages []RecordMessage `json:"messages,omitempty"`
}

// RecordMessage is a message in a record. A large one has its body in the chunks before, or in a file.
type RecordMessage struct {
	ID   string `json:"id"`
	Live bool   `json:"live"`
	Content
}

// Records visits a segment's records, or with an offset of zero or more just the one that covers it.
func Records(options Options, number uint64, offset int64, visit func(RecordInfo) error) error {
	return withStore(options, reading, func(s *store) error {
		targets, err := s.targets()
		if err != nil {
			return err
		}
		if len(targets) != 1 || s.Queue == "" {
			return errors.New("a segment belongs to one queue: name it with --queue, and --vhost if need be")
		}
		return s.withQueue(targets[0], func(q *queue.Offline) error { return visitRecords(q, number, offset, visit) })
	})
}

func visitRecords(q *queue.Offline, number uint64, offset int64, visit func(RecordInfo) error) error {
	files := q.Files()
	at := slices.IndexFunc(files, func(f *segment.File) bool { return f.Number == number })
	if at < 0 {
		return fmt.Errorf("there is no segment %d", number)
	}
	for r, err := range files[at].Records() {
		info := RecordInfo{
			Offset: r.Offset, Bytes: r.End - r.Offset, Kind: r.Kind.String(), Index: r.Index, Term: r.Term,
			Synced: r.Synced, Time: time.UnixMilli(r.Time).UTC(), Detail: queue.Explain(&r),
		}
		switch {
		case err != nil:
			return err
		case offset < 0:
			if err = visit(info); err != nil {
				return err
			}
		case offset < r.End:
			info.Messages = messagesOf(&r, q)
			return visit(info)
		}
	}
	if offset >= 0 {
		return fmt.Errorf("segment %d ends before offset %d", number, offset)
	}
	return nil
}

func messagesOf(r *segment.Record, q *queue.Offline) (messages []RecordMessage) {
	if r.Kind != segment.KindPublish {
		return nil
	}
	live := q.Retained()
	r.Payload = bytes.Clone(r.Payload)
	walk, _ := r.Messages(nil) // A malformed record shows no messages.
	for id := r.First; walk.Next(); id++ {
		if r.Flags&segment.FlagFiled != 0 {
			walk.Body = nil
		}
		messages = append(messages, RecordMessage{id.String(), live.Contains(id), contentOf(&walk.Message)})
	}
	return messages
}
