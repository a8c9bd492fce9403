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

// target is one queue's log. It implements msglog.Declaration.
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
	t.Directory = s.relative(s.disk.LogDir(segment.Durable, id))
	if entity != nil {
		key := entity.Key()
		t.VHost, t.Queue = Text(key.VHost), Text(key.Name)
		t.Delayed = key.Kind == meta.KindExchange
	}
	return t
}

// targets returns the chosen queues, declared or not, in order of name.
func (s *store) targets() ([]*target, error) {
	var all []*target
	known := map[segment.LogID]bool{}
	for _, entity := range slices.Concat(s.meta.List(meta.KindQueue), s.meta.List(meta.KindExchange)) {
		if id, durable := meta.DurableLog(entity); durable {
			all = append(all, s.newTarget(id, entity, true))
			known[id] = true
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
	all = slices.DeleteFunc(all, func(t *target) bool { return !s.chooses(t) })
	slices.SortStableFunc(all, func(a, b *target) int { return cmp.Or(cmp.Compare(a.VHost, b.VHost), cmp.Compare(a.Queue, b.Queue)) })
	switch {
	case err != nil || len(all) > 0:
		return all, err
	case s.Queue != "":
		return nil, fmt.Errorf("there is no durable queue %q in %s", s.Queue, s.Dir)
	case s.VHost != "" && s.meta.Get(meta.VHostKey(s.VHost)) == nil:
		return nil, fmt.Errorf("there is no vhost %q in %s", s.VHost, s.Dir)
	}
	return nil, nil
}

func (o *Options) chooses(t *target) bool {
	inVHost := o.VHost == "" || o.VHost == string(t.VHost)
	named := o.Queue == "" || o.Queue == string(t.Queue) || o.Queue == t.id.String()
	return inVHost && named
}

// describedEntity returns the declaration in a log's newest intact header.
func (s *store) describedEntity(id segment.LogID) meta.Entity {
	files, _ := s.disk.Files(segment.Durable, id) // Opening the log reports the error.
	for _, file := range slices.Backward(files) {
		header, err := file.Header()
		file.Rest()
		if err != nil {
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
