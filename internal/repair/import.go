package repair

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/meta"
	"github.com/warrenmq/warren/internal/msglog"
	"github.com/warrenmq/warren/internal/policy"
	"github.com/warrenmq/warren/internal/queue"
	"github.com/warrenmq/warren/internal/queue/fsm"
	"github.com/warrenmq/warren/segment"
)

// Import appends an export's messages to their queues, declaring those that are
// missing, and creating the data directory if there is none. It reads the whole
// export first, and stores nothing if a line is wrong.
func Import(options Options, src io.ReadSeeker) (done Transfer, err error) {
	chosen := func(one *imported) bool {
		return (options.VHost == "" || one.key.VHost == options.VHost) && (options.Queue == "" || one.key.Name == options.Queue)
	}
	declarations := map[meta.Key]meta.Entity{}
	var total int64
	err = readLines(src, func(one *imported) error {
		if chosen(one) {
			declarations[one.key] = cmp.Or(declarations[one.key], one.declaration)
			total += int64(len(one.message.Body))
		}
		return nil
	})
	if err == nil {
		_, err = src.Seek(0, io.SeekStart)
	}
	if err != nil {
		return done, err
	} else if len(declarations) == 0 && options.Queue != "" {
		return done, fmt.Errorf("the export has no messages of a queue %q", options.Queue)
	}
	options.create = true
	err = withStore(options, writing, func(s *store) (err error) {
		w := importer{store: s, done: &done}
		if w.destinations, err = s.destinations(declarations); err != nil {
			return err
		}
		s.Progress.Begin(total)
		done.Queues = len(declarations)
		err = readLines(src, func(one *imported) error {
			if !chosen(one) {
				return nil
			}
			return w.add(one)
		})
		return errors.Join(err, w.leave())
	})
	return done, err
}

// destinations finds or declares each queue, once it is clear that all of them can be.
func (s *store) destinations(declarations map[meta.Key]meta.Entity) (map[meta.Key]*target, error) {
	s.meta.Lock()
	defer s.meta.Unlock()
	logs, err := s.disk.Logs(segment.Durable)
	if err != nil {
		return nil, err
	}
	targets := map[meta.Key]*target{}
	for key, entity := range declarations {
		present := s.meta.Get(key)
		if entity == nil && key.Kind == meta.KindQueue {
			entity = &meta.Queue{VHost: key.VHost, Name: key.Name, Durable: true}
		}
		if present == nil && entity == nil {
			return nil, fmt.Errorf("%s does not exist, and the export does not declare it", broker.Describe(key))
		} else if present != nil {
			entity = present
		} else if err := broker.CompleteStored(entity); err != nil {
			return nil, fmt.Errorf("%s: %w", broker.Describe(key), err)
		}
		id, durable := meta.DurableLog(entity)
		if !durable {
			return nil, fmt.Errorf("%s does not keep messages across a restart", broker.Describe(key))
		}
		targets[key] = s.newTarget(id, entity, present != nil)
		if slices.Contains(logs, id) {
			err = s.refuseReplica(targets[key])
		} else if holders := targets[key].holders; len(holders) > 0 && holders[0] != "" {
			err = fmt.Errorf("%s has no files here, and may be another node's", broker.Describe(key))
		}
		if err != nil {
			return nil, err
		}
	}
	for _, t := range targets {
		if !t.declared {
			if err := s.declare(t.entity); err != nil {
				return nil, err
			}
		}
	}
	return targets, nil
}

// importer gathers consecutive messages of one queue, lane and fate into batches.
type importer struct {
	*store
	destinations map[meta.Key]*target
	done         *Transfer

	target *target
	ttl    fsm.Limit
	queue  *queue.Offline
	batch  segment.Batch
	lane   segment.Lane
	fate   fsm.Fate
}

func (w *importer) add(one *imported) (err error) {
	t := w.destinations[one.key]
	if t == nil {
		return errors.New("the export changed while it was being read")
	} else if t != w.target {
		if err = w.leave(); err != nil {
			return err
		}
		if w.queue, err = queue.OpenOffline(w.node, msglog.Spec{Class: segment.Durable, ID: t.id, Stored: true, Declaration: t}); err != nil {
			return err
		}
		w.target = t
		w.ttl, _ = w.timesToLive(t)
		if err = makeLocal(w.queue); err != nil {
			return err
		}
	}
	if one.message.InheritsTTL {
		w.ttl.Bound(&one.message)
	}
	var lane segment.Lane
	if q, isQueue := t.entity.(*meta.Queue); isQueue {
		lane = policy.LaneOf(q, one.message.Priority)
	}
	if lane != w.lane || one.fate != w.fate || !w.batch.Add(&one.message) {
		if err = w.flush(); err != nil {
			return err
		}
		w.lane, w.fate = lane, one.fate
		w.batch.Add(&one.message) // Its envelope has been checked, so an empty batch takes it.
	}
	return nil
}

func (w *importer) flush() error {
	if w.batch.Len() == 0 {
		return nil
	}
	defer w.batch.Reset()
	if err := w.queue.Append(&w.batch, w.lane, w.fate); err != nil {
		return err
	}
	w.done.Messages += uint64(w.batch.Len())
	w.Progress.Advance(w.batch.BodyBytes)
	return nil
}

// leave makes the present queue's messages durable.
func (w *importer) leave() error {
	if w.target == nil {
		return nil
	}
	defer w.queue.Close()
	w.target = nil
	return errors.Join(w.flush(), w.queue.Seal())
}
