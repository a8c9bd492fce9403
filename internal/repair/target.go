package repair

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/warrenmq/warren/internal/meta"
	"github.com/warrenmq/warren/segment"
)

// Identity names a log in a report.
type Identity struct {
	VHost Text `json:"vhost"`
	Queue Text `json:"queue"`
	// Delayed says that the name is an exchange's, and the log has its pending messages.
	Delayed bool `json:"delayed_exchange,omitempty"`
	// Directory is within the data directory.
	Directory string `json:"directory"`
}

func (i Identity) String() string {
	switch {
	case i.Queue == "":
		return i.Directory
	case i.Delayed:
		return fmt.Sprintf("exchange %q in vhost %q", i.Queue, i.VHost)
	}
	return fmt.Sprintf("queue %q in vhost %q", i.Queue, i.VHost)
}

// target is one queue's log. It implements queue.Owner.
type target struct {
	Identity
	id segment.LogID
	// entity is from the segments' headers if the metadata does not declare the log, and nil if they are damaged too.
	entity   meta.Entity
	declared bool
	// holders are the IDs of the nodes that the metadata gives a copy, or one empty ID outside a cluster.
	holders []string
}

func (t *target) Label() string { return t.String() }

func (t *target) Descriptor() []byte {
	if t.entity == nil {
		return nil
	}
	return meta.Encode(t.entity)
}

func (s *store) relative(path string) string {
	within, err := filepath.Rel(s.Dir, path)
	if err != nil {
		return path
	}
	return filepath.ToSlash(within)
}

func (s *store) newTarget(id segment.LogID, entity meta.Entity, declared bool) *target {
	t := &target{id: id, entity: entity, declared: declared}
	if declared {
		t.holders = s.meta.PlacementOf(entity).Holders
	}
	if t.Directory = s.relative(s.disk.LogDir(segment.Durable, id)); entity != nil {
		key := entity.Key()
		t.VHost, t.Queue, t.Delayed = Text(key.VHost), Text(key.Name), key.Kind == meta.KindExchange
	}
	return t
}

// targets returns the chosen queues, declared or not, in order of name.
func (s *store) targets() ([]*target, error) {
	var all []*target
	known := map[segment.LogID]bool{}
	for _, entity := range slices.Concat(s.meta.List(meta.KindQueue), s.meta.List(meta.KindExchange)) {
		if id, durable := meta.DurableLog(entity); durable {
			all, known[id] = append(all, s.newTarget(id, entity, true)), true
		}
	}
	for _, entity := range s.meta.List(meta.KindTombstone) {
		known[entity.(*meta.Tombstone).Log] = true
	}
	logs, err := s.disk.Logs(segment.Durable)
	for _, id := range logs {
		if !known[id] {
			all = append(all, s.newTarget(id, s.describedEntity(id), false))
		}
	}
	all = slices.DeleteFunc(all, func(t *target) bool {
		return s.VHost != "" && string(t.VHost) != s.VHost || s.Queue != "" && string(t.Queue) != s.Queue && t.id.String() != s.Queue
	})
	slices.SortStableFunc(all, func(a, b *target) int { return cmp.Or(cmp.Compare(a.VHost, b.VHost), cmp.Compare(a.Queue, b.Queue)) })
	if err == nil && len(all) == 0 && s.Queue != "" {
		err = fmt.Errorf("there is no durable queue %q in %s", s.Queue, s.Dir)
	} else if err == nil && len(all) == 0 && s.VHost != "" && s.meta.Get(meta.VHostKey(s.VHost)) == nil {
		err = fmt.Errorf("there is no vhost %q in %s", s.VHost, s.Dir)
	}
	return all, err
}

// describedEntity returns the declaration in a log's newest intact header.
func (s *store) describedEntity(id segment.LogID) meta.Entity {
	files, _ := s.disk.Files(segment.Durable, id) // Opening the log reports the error.
	for _, file := range slices.Backward(files) {
		header, err := file.Header()
		if file.Rest(); err != nil {
			continue
		}
		if entity, err := meta.Decode(header.Descriptor); err == nil {
			if log, durable := meta.DurableLog(entity); durable && log == id {
				return entity
			}
		}
	}
	return nil
}
