package repair

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/meta"
	"github.com/warrenmq/warren/segment"
)

// Import appends an export's messages to their queues, declaring those that are
// missing, and creating the data directory if there is none. It reads the whole
// export first, and stores nothing if a line is wrong.
func Import(options Options, src io.ReadSeeker) (done Transfer, err error) {
	declarations := map[meta.Key]meta.Entity{}
	var totalBytes int64
	err = readChosenLines(&options, src, func(one *imported) error {
		declarations[one.key] = cmp.Or(declarations[one.key], one.declaration)
		totalBytes += int64(len(one.message.Body))
		return nil
	})
	if err != nil {
		return done, err
	}
	if _, err = src.Seek(0, io.SeekStart); err != nil {
		return done, err
	}
	if len(declarations) == 0 && options.Queue != "" {
		return done, fmt.Errorf("the export has no messages of a queue %q", options.Queue)
	}
	options.create = true
	err = withStore(options, writing, func(s *store) error {
		destinations, err := s.destinations(declarations)
		if err != nil {
			return err
		}
		s.Progress.Begin(totalBytes)
		done.Queues = len(declarations)
		i := importer{store: s, destinations: destinations}
		err = readChosenLines(&options, src, i.add)
		err = errors.Join(err, i.closeQueue())
		done.Messages = i.written
		return err
	})
	return done, err
}

func readChosenLines(options *Options, src io.Reader, visit func(*imported) error) error {
	return readLines(src, func(one *imported) error {
		inVHost := options.VHost == "" || options.VHost == one.key.VHost
		named := options.Queue == "" || options.Queue == one.key.Name
		if !inVHost || !named {
			return nil
		}
		return visit(one)
	})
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
	for key, declaration := range declarations {
		if targets[key], err = s.destination(key, declaration, logs); err != nil {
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

// destination checks that a queue can take messages. The export's declaration, which may be nil, is for one that is missing.
func (s *store) destination(key meta.Key, declaration meta.Entity, logs []segment.LogID) (t *target, err error) {
	entity := s.meta.Get(key)
	declared := entity != nil
	if !declared {
		if entity, err = completeDeclaration(key, declaration); err != nil {
			return nil, err
		}
	}
	id, durable := meta.DurableLog(entity)
	if !durable {
		return nil, fmt.Errorf("%s does not keep messages across a restart", broker.Describe(key))
	}
	t = s.newTarget(id, entity, declared)
	if slices.Contains(logs, id) {
		return t, s.refuseReplica(t)
	}
	if len(t.holders) > 0 && t.holders[0] != "" {
		return nil, fmt.Errorf("%s has no files here, and may be another node's", broker.Describe(key))
	}
	return t, nil
}

func completeDeclaration(key meta.Key, declaration meta.Entity) (meta.Entity, error) {
	if declaration == nil {
		if key.Kind != meta.KindQueue {
			return nil, fmt.Errorf("%s does not exist, and the export does not declare it", broker.Describe(key))
		}
		declaration = &meta.Queue{VHost: key.VHost, Name: key.Name, Durable: true}
	}
	if err := broker.CompleteStored(declaration); err != nil {
		return nil, fmt.Errorf("%s: %w", broker.Describe(key), err)
	}
	return declaration, nil
}

// importer takes each message to its queue, with one queue open at a time.
type importer struct {
	store        *store
	destinations map[meta.Key]*target
	// writer is the open queue's, or nil.
	writer *queueWriter
	// written counts the messages of the queues that have been closed.
	written uint64
}

func (i *importer) add(one *imported) error {
	t := i.destinations[one.key]
	if t == nil {
		return errors.New("the export changed while it was being read")
	}
	if i.writer == nil || i.writer.target != t {
		if err := i.switchTo(t); err != nil {
			return err
		}
	}
	return i.writer.add(one)
}

func (i *importer) switchTo(t *target) error {
	if err := i.closeQueue(); err != nil {
		return err
	}
	q, err := i.store.openQueue(t)
	if err != nil {
		return err
	}
	i.writer = &queueWriter{target: t, queue: q, settings: i.store.settingsOf(t), progress: i.store.Progress}
	return makeLocal(q)
}

func (i *importer) closeQueue() error {
	if i.writer == nil {
		return nil
	}
	err := i.writer.close()
	i.written += i.writer.written
	i.writer = nil
	return err
}
