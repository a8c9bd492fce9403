package backup

import (
	"cmp"
	"encoding/binary"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/klauspost/compress/zstd"
	"golang.org/x/sync/errgroup"

	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/definitions"
	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/internal/meta"
	"github.com/warrenmq/warren/internal/msglog"
	"github.com/warrenmq/warren/internal/policy"
	"github.com/warrenmq/warren/internal/queue"
)

const (
	pageMessages = 16 << 10
	parallelPins = 32
)

// writer is one backup under way.
type writer struct {
	broker *broker.Broker
	token  uint64
	// partial goes on without the queues that are out of reach as it begins.
	partial bool
	// streams has those of the queues that are. Their offsets are kept even if they are empty.
	streams map[meta.Key]bool
	out     io.Writer
	// content is reused for each frame.
	content []byte
	Summary

	mu sync.Mutex
	// pinned has the queues that are still to be read, with their sizes.
	pinned map[meta.Key]uint64
	// missing has those, as the trailer does.
	missing []byte
}

// Write streams the definitions, and every message that a scope's durable
// queues and delaying exchanges hold at one moment. They go on serving meanwhile.
// If it may be partial, it leaves out those that are out of reach.
func Write(b *broker.Broker, productVersion string, dst io.Writer, scope Scope, partial bool) (Summary, error) {
	w := &writer{broker: b, partial: partial, token: rand.Uint64() | 1, pinned: map[meta.Key]uint64{}, streams: map[meta.Key]bool{}}
	declared, err := json.Marshal(definitions.Export(b, "", productVersion))
	if err = cmp.Or(err, scope.checkName(Scope{})); err == nil {
		declared, err = scope.narrow(declared, Scope{}, true)
	}
	if err != nil {
		return Summary{}, err
	}
	for _, entity := range b.Definitions.List(meta.KindExchange, meta.KindQueue) {
		if _, durable := meta.DurableLog(entity); durable && scope.covers(entity.Key()) {
			w.pinned[entity.Key()] = 0
		}
		if q, isQueue := entity.(*meta.Queue); isQueue && q.Type == policy.Stream {
			w.streams[q.Key()] = true
		}
	}
	defer w.keepPins()()
	if err = w.stepAll(queue.BeginPin); err == nil {
		err = w.stepAll(queue.FixPin)
	}
	if err == nil {
		err = w.write(dst, declared)
	}
	return w.Summary, err
}

func (w *writer) keys() []meta.Key {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.SortedFunc(maps.Keys(w.pinned), func(a, b meta.Key) int {
		return cmp.Or(cmp.Compare(a.VHost, b.VHost), cmp.Compare(a.Name, b.Name), cmp.Compare(a.Kind, b.Kind))
	})
}

// keepPins renews the pins until the function that it returns ends them.
func (w *writer) keepPins() func() {
	ticker, done := time.NewTicker(msglog.PinLease/4), make(chan struct{})
	go func() {
		for {
			select {
			case <-ticker.C:
				_ = w.stepAll(queue.RenewPin) // Reading a queue whose pin has gone fails the backup.
			case <-done:
				return
			}
		}
	}()
	return func() {
		ticker.Stop()
		close(done)
		_ = w.stepAll(queue.EndPin) // The lease ends any that is out of reach.
	}
}

func (w *writer) stepAll(step queue.PinStep) error {
	var group errgroup.Group
	group.SetLimit(parallelPins)
	for _, key := range w.keys() {
		group.Go(func() error { return w.step(key, step) })
	}
	return group.Wait()
}

func (w *writer) step(key meta.Key, step queue.PinStep) error {
	found, err := w.inspect(key, broker.Inspection{PinStep: step})
	w.mu.Lock()
	defer w.mu.Unlock()
	if err != nil && w.partial && (step == queue.BeginPin || step == queue.FixPin) {
		delete(w.pinned, key)
		w.missing, w.Missing = appendKey(w.missing, key), append(w.Missing, broker.Describe(key))
		return nil
	}
	if _, listed := w.pinned[key]; step == queue.EndPin {
		delete(w.pinned, key)
	} else if listed && step == queue.FixPin {
		w.pinned[key] = found.Total
	}
	return err
}

// inspect takes a queue that has been deleted meanwhile for an empty one.
func (w *writer) inspect(key meta.Key, call broker.Inspection) (broker.Findings, error) {
	call.Query.Pin = w.token
	found, err := w.broker.Inspector.Inspect(key, call)
	if err != nil && w.broker.Definitions.Lookup(key) == nil {
		return broker.Findings{}, nil
	}
	return found, err
}

func (w *writer) write(dst io.Writer, declared []byte) error {
	var manifest []byte
	keys := slices.DeleteFunc(w.keys(), func(key meta.Key) bool {
		w.mu.Lock()
		defer w.mu.Unlock()
		return w.pinned[key] == 0 && !w.streams[key]
	})
	for _, key := range keys {
		manifest = appendKey(manifest, key)
	}
	if _, err := dst.Write(binary.LittleEndian.AppendUint32([]byte(magic), version)); err != nil {
		return err
	}
	out, err := zstd.NewWriter(dst, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(1<<20))
	if err != nil {
		return err
	}
	w.out, err = out, errors.Join(writeFrame(out, frameManifest, manifest), writeFrame(out, frameDefinitions, declared))
	for i := 0; i < len(keys) && err == nil; i++ {
		err = w.writeQueue(keys[i])
	}
	if err == nil {
		err = writeFrame(out, frameTrailer, append(field.AppendNumbers(nil, w.Queues, w.Messages, w.Unreadable, w.History), w.missing...))
	}
	return errors.Join(err, out.Close())
}

func (w *writer) writeQueue(key meta.Key) error {
	w.Queues++
	if err := writeFrame(w.out, frameQueue, appendKey(nil, key)); err != nil {
		return err
	}
	var err error
	if w.streams[key] {
		err = w.writeStream(key)
	} else if err = w.eachPage(key, false, w.writeMessages); err == nil {
		err = w.eachPage(key, true, w.writeHistory)
	}
	if err == nil {
		_ = w.step(key, queue.EndPin) // All of it has been read.
	}
	return err
}

// eachPage visits at least one.
func (w *writer) eachPage(key meta.Key, history bool, visit func([]queue.Entry) error) error {
	for query := (queue.Query{Count: pageMessages, MaxBody: -1, History: history}); ; {
		page, err := w.inspect(key, broker.Inspection{Query: query})
		if err != nil {
			return err
		}
		w.Unreadable += page.Unreadable
		if err = visit(page.Entries); err != nil || !page.More {
			return err
		}
		query.From, query.HasFrom = page.Next, true
	}
}

func (w *writer) writeMessages(entries []queue.Entry) error {
	w.content = w.content[:0]
	for i := range entries {
		w.content = appendMessage(w.content, &entries[i].Message)
	}
	w.Messages += uint64(len(entries))
	return writeFrame(w.out, frameMessages, w.content)
}

func (w *writer) writeHistory(entries []queue.Entry) error {
	if len(entries) == 0 {
		return nil
	}
	w.content = w.content[:0]
	for i := range entries {
		w.content = appendDeparted(w.content, &entries[i])
	}
	w.History += uint64(len(entries))
	return writeFrame(w.out, frameHistory, w.content)
}

// writeStream gives each run of messages its offset. No position lies beyond the last, as a restored stream gives those offsets to others.
func (w *writer) writeStream(key meta.Key) error {
	described, err := w.inspect(key, broker.Inspection{Stream: broker.StreamCall{Verb: broker.DescribeStream}})
	if err != nil {
		return err
	}
	next, started := described.Offset, false
	err = w.eachPage(key, false, func(entries []queue.Entry) error {
		for len(entries) > 0 {
			if first := entries[0].ID; !started || first != next {
				if err := writeFrame(w.out, frameOffsets, appendOffsets(nil, first, nil)); err != nil {
					return err
				}
			}
			count := 1
			for count < len(entries) && entries[count].ID == entries[count-1].ID+1 {
				count++
			}
			if err := w.writeMessages(entries[:count]); err != nil {
				return err
			}
			next, started, entries = entries[count-1].ID+1, true, entries[count:]
		}
		return nil
	})
	if err != nil {
		return err
	}
	for i := range described.Positions {
		described.Positions[i].Next = min(described.Positions[i].Next, next)
	}
	return writeFrame(w.out, frameOffsets, appendOffsets(nil, next, described.Positions))
}
