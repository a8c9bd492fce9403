package broker

import (
	"errors"
	"log/slog"
	"time"

	"github.com/warrenmq/warren/index"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/meta"
	"github.com/warrenmq/warren/internal/msglog"
	"github.com/warrenmq/warren/internal/queue"
	"github.com/warrenmq/warren/segment"
)

const (
	rejoinRetryInterval = time.Second
	// These bound the messages that await their confirms together.
	rejoinMessages = 1000
	rejoinBytes    = 1 << 20
)

// rejoiner puts rescued messages at the end of their queues. They were confirmed, and then
// the other nodes went on without them, because one of those had been restored from an older copy.
type rejoiner struct {
	life    *lifetime
	logs    *msglog.Store
	tables  *tables
	cluster Cluster
	logger  *slog.Logger
	// stored has, for each file that is partly done, the positions of the messages that are.
	stored map[segment.Name]*index.Set
}

func newRejoiner(life *lifetime, logs *msglog.Store, t *tables, cluster Cluster, logger *slog.Logger) *rejoiner {
	return &rejoiner{life: life, logs: logs, tables: t, cluster: cluster, logger: logger, stored: map[segment.Name]*index.Set{}}
}

func (r *rejoiner) run() {
	for failing := false; ; {
		rescued := r.logs.NextRescue()
		var retry <-chan time.Time
		err := r.rejoinAll()
		if err != nil {
			retry = time.After(rejoinRetryInterval)
		}
		if err != nil && !failing {
			r.logger.Warn("rescued messages wait to rejoin their queue", "reason", err)
		}
		failing = err != nil
		select {
		case <-r.life.running.Done():
			return
		case <-rescued:
		case <-retry:
		}
	}
}

// rejoinAll goes on past a queue that is full or down.
func (r *rejoiner) rejoinAll() error {
	files, failures := r.logs.Disk().Rescued()
	if len(files) > 0 && !r.cluster.IsCurrent() {
		return errNotCurrent
	}
	waiting := map[segment.LogID]bool{}
	for _, file := range files {
		header, err := file.Header()
		if !waiting[header.Log] {
			err = r.rejoin(file, header, err)
			waiting[header.Log] = err != nil
			failures = errors.Join(failures, err)
		}
		file.Rest()
	}
	return failures
}

func (r *rejoiner) rejoin(file *segment.File, header segment.Header, headerErr error) error {
	if headerErr != nil && !errors.Is(headerErr, segment.ErrCorrupt) {
		return headerErr
	}
	owner, err := meta.Decode(header.Descriptor)
	if err != nil {
		return r.setAside(file, "an unknown queue", "are damaged")
	}
	q, err := r.tables.messagesOf(owner.Key())
	if err != nil {
		return r.setAside(file, Describe(owner.Key()), "have no queue, as it has been deleted")
	}
	if r.stored[file.Name] == nil {
		r.stored[file.Name] = new(index.Set)
	}
	damaged, err := r.send(file, q, r.stored[file.Name])
	switch {
	case err != nil:
		return q.resource.explain(err)
	case damaged:
		return r.setAside(file, q.resource.String(), "are partly damaged, and only the others have rejoined it")
	}
	delete(r.stored, file.Name)
	return r.logs.Disk().RemoveRescued(file)
}

func (r *rejoiner) setAside(file *segment.File, about, why string) error {
	if err := r.logs.Disk().QuarantineRescued(file); err != nil {
		return err
	}
	delete(r.stored, file.Name)
	r.logs.Notify(about, "rescued messages %s: they are in the quarantine, from %s", why, file.Path())
	return nil
}

// rejoining is a message and its position in its file.
type rejoining struct {
	message.Message
	position segment.MessageID
}

// send stores the messages of a file that are not stored yet, and stops at the first batch that is not taken whole.
func (r *rejoiner) send(file *segment.File, q *Queue, stored *index.Set) (damaged bool, err error) {
	var batch []rejoining
	var position segment.MessageID
	var size int
	for m, err := range file.Messages() {
		if errors.Is(err, segment.ErrCorrupt) {
			damaged = true
			continue
		}
		if err = errors.Join(err, r.life.running.Err()); err != nil {
			return damaged, err
		}
		position++
		if stored.Contains(position) {
			continue
		}
		batch = append(batch, rejoining{m.Clone(), position})
		size += m.EnvelopeBytes() + len(m.Body)
		if len(batch) < rejoinMessages && size < rejoinBytes {
			continue
		}
		if err = storeRejoining(q, batch, stored); err != nil {
			return damaged, err
		}
		batch, size = batch[:0], 0
	}
	return damaged, storeRejoining(q, batch, stored)
}

// storeRejoining pushes no message out of a full queue. It waits for room instead.
func storeRejoining(q *Queue, batch []rejoining, stored *index.Set) (failure error) {
	failures := queueTarget{queue: q, mustFit: true}.store(len(batch), func(b *batcher, i int) {
		batch[i].Rejoined = true
		b.takeTag()
		b.append(q, &batch[i].Message, true)
	})
	for i, err := range failures {
		if err == nil {
			stored.Add(index.One(batch[i].position))
		} else {
			failure = err
		}
	}
	return failure
}

// RescueLog deletes this node's copy of a log that the metadata does not know, once its
// messages are on their way to the queue or the exchange that now has its owner's name.
func (b *Broker) RescueLog(owner meta.Entity) error {
	id, _ := meta.DurableLog(owner)
	if err := b.copies.release(id); err != nil {
		return err
	}
	log, err := queue.OpenOffline(b.copies.logs, msglog.Spec{Class: segment.Durable, ID: id, Stored: true, Declaration: StoredLog{owner}})
	if err != nil {
		return err
	}
	err = log.Rescue()
	log.Close()
	if err != nil {
		return err
	}
	b.cluster.ForgetLog(id)
	return b.disk.DeleteLog(segment.Durable, id)
}

// StoredLog is the owner of a log that is opened offline. It implements msglog.Declaration.
type StoredLog struct{ Owner meta.Entity }

// Label implements msglog.Declaration.
func (s StoredLog) Label() string { return Describe(s.Owner.Key()) }

// Descriptor implements msglog.Declaration.
func (s StoredLog) Descriptor() []byte { return meta.Encode(s.Owner) }
