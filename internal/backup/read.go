package backup

import (
	"io"
	"slices"

	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/meta"
	"github.com/warrenmq/warren/internal/queue"
	"github.com/warrenmq/warren/internal/queue/fsm"
	"github.com/warrenmq/warren/segment"
)

// sink takes a backup's parts, in order.
type sink interface {
	begin(manifest []meta.Key, declared []byte) error
	store(key meta.Key, messages []message.Message) error
	storeHistory(key meta.Key, entries []queue.Entry) error
	storeOffsets(key meta.Key, next segment.MessageID, positions []fsm.Position) error
}

// reader checks the order of the frames, and counts what they hold.
type reader struct {
	sink
	Summary
	last     byte
	manifest []meta.Key
	queue    meta.Key
}

// follows has the kinds that each kind of frame may come after.
var follows = map[byte][]byte{
	frameManifest:    {0},
	frameDefinitions: {frameManifest},
	frameQueue:       {frameDefinitions, frameMessages, frameHistory, frameOffsets},
	frameMessages:    {frameQueue, frameMessages, frameOffsets},
	frameHistory:     {frameMessages, frameHistory},
	frameOffsets:     {frameQueue, frameMessages},
	frameTrailer:     {frameDefinitions, frameMessages, frameHistory, frameOffsets},
}

func read(src io.Reader, to sink) (Summary, error) {
	r := &reader{sink: to}
	err := readFrames(src, r.take)
	if err == nil && r.last != frameTrailer {
		err = invalid("the backup is cut short")
	}
	return r.Summary, err
}

func (r *reader) take(kind byte, content []byte) error {
	if !slices.Contains(follows[kind], r.last) {
		return invalid("the backup's parts are out of order")
	}
	d := &field.Reader{Rest: content}
	switch r.last = kind; kind {
	case frameManifest:
		for d.More() {
			if r.manifest = append(r.manifest, readKey(d)); r.manifest[len(r.manifest)-1].Name == "" {
				return invalid("the backup's list of queues is malformed")
			}
		}
	case frameDefinitions:
		return r.begin(r.manifest, content)
	case frameQueue:
		if r.queue = readKey(d); r.Queues >= uint64(len(r.manifest)) || r.manifest[r.Queues] != r.queue {
			return invalid("the backup has a queue that it does not list")
		}
		r.Queues++
	case frameMessages:
		messages, err := readMessages(d)
		if err == nil {
			err = r.store(r.queue, messages)
		}
		r.Messages += uint64(len(messages))
		return err
	case frameHistory:
		entries, err := readDeparted(d)
		if err == nil {
			err = r.storeHistory(r.queue, entries)
		}
		r.History += uint64(len(entries))
		return err
	case frameOffsets:
		next, positions, err := readOffsets(d)
		if err == nil {
			err = r.storeOffsets(r.queue, next, positions)
		}
		return err
	default:
		if r.Queues != d.Number() || r.Messages != d.Number() {
			return invalid("the backup lacks some of what its trailer counts")
		}
		r.Unreadable = d.Number()
		if d.More() && r.History != d.Number() {
			return invalid("the backup lacks some of the history that its trailer counts")
		}
		for d.More() {
			key := readKey(d)
			if key.Name == "" {
				return invalid("the backup's list of missing queues is malformed")
			}
			r.Missing = append(r.Missing, broker.Describe(key))
		}
	}
	return nil
}

type discard struct{}

func (discard) begin([]meta.Key, []byte) error                                 { return nil }
func (discard) store(meta.Key, []message.Message) error                        { return nil }
func (discard) storeHistory(meta.Key, []queue.Entry) error                     { return nil }
func (discard) storeOffsets(meta.Key, segment.MessageID, []fsm.Position) error { return nil }

// Verify reads a whole backup, and reports an InvalidError unless all of it is there and intact.
func Verify(src io.Reader) (Summary, error) { return read(src, discard{}) }
