package backup

import (
	"cmp"
	"encoding/json"
	"slices"

	"github.com/warrenmq/warren/internal/definitions"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/meta"
	"github.com/warrenmq/warren/internal/queue"
	"github.com/warrenmq/warren/internal/queue/fsm"
	"github.com/warrenmq/warren/segment"
)

// Scope is a virtual host, or one queue in it. The zero value is everything.
type Scope struct{ VHost, Queue string }

func (s Scope) covers(key meta.Key) bool {
	return s.VHost == "" || key.VHost == s.VHost && (s.Queue == "" || key == meta.QueueKey(s.VHost, s.Queue))
}

// checkName refuses another name for something that the scope does not name.
func (s Scope) checkName(as Scope) error {
	switch {
	case s.VHost == "" && (s.Queue != "" || as.VHost != ""):
		return invalid("name the vhost")
	case s.Queue == "" && as.Queue != "":
		return invalid("name the queue that is to get another name")
	}
	return nil
}

// entry is one entity of the definitions, kept as its text so that nothing in it changes.
type entry map[string]json.RawMessage

func (e entry) has(field, name string) bool {
	var text definitions.Text
	return json.Unmarshal(e[field], &text) == nil && string(text) == name
}

func (e entry) rename(field, name string) {
	if name != "" {
		e[field], _ = json.Marshal(definitions.Text(name)) // Any text can be written.
	}
}

// narrow returns the definitions of a scope, under any other names. They have no users, and a queue's have no bindings or policies.
func (s Scope) narrow(declared []byte, as Scope, withVHost bool) ([]byte, error) {
	if s.VHost == "" {
		return declared, nil
	}
	var all map[string]json.RawMessage
	if err := json.Unmarshal(declared, &all); err != nil {
		return nil, err
	}
	sections := []string{"vhosts", "queues"}
	if s.Queue == "" {
		sections = append(sections, "exchanges", "bindings", "policies", "parameters")
	}
	kept := map[string][]entry{}
	for _, section := range sections {
		var entries []entry
		if all[section] != nil && json.Unmarshal(all[section], &entries) != nil {
			return nil, invalid("the definitions' " + section + " are malformed")
		}
		kept[section] = s.pick(section, entries, as)
	}
	if len(kept["vhosts"]) == 0 || s.Queue != "" && len(kept["queues"]) == 0 {
		return nil, invalid("there is no such vhost, or no such queue in it")
	}
	if !withVHost {
		delete(kept, "vhosts")
	}
	return json.Marshal(kept)
}

func (s Scope) pick(section string, entries []entry, as Scope) []entry {
	vhostField, isQueue := "vhost", section == "queues" && s.Queue != ""
	if section == "vhosts" {
		vhostField = "name"
	}
	entries = slices.DeleteFunc(entries, func(e entry) bool { return !e.has(vhostField, s.VHost) || isQueue && !e.has("name", s.Queue) })
	for _, e := range entries {
		if e.rename(vhostField, as.VHost); isQueue {
			e.rename("name", as.Queue)
		}
	}
	return append([]entry{}, entries...)
}

// selection is a sink that passes on the parts of a scope, under any other names, and counts them.
type selection struct {
	to        sink
	scope, as Scope
	// keepsVHost leaves one that exists as it is.
	keepsVHost bool
	Summary
}

func (s *selection) renamed(key meta.Key) meta.Key {
	key.VHost, key.Name = cmp.Or(s.as.VHost, key.VHost), cmp.Or(s.as.Queue, key.Name)
	return key
}

func (s *selection) begin(manifest []meta.Key, declared []byte) error {
	var chosen []meta.Key
	for _, key := range manifest {
		if s.scope.covers(key) {
			chosen = append(chosen, s.renamed(key))
		}
	}
	declared, err := s.scope.narrow(declared, s.as, !s.keepsVHost)
	if err != nil {
		return InvalidError{err}
	}
	s.Queues = uint64(len(chosen))
	return s.to.begin(chosen, declared)
}

func (s *selection) store(key meta.Key, messages []message.Message) error {
	if !s.scope.covers(key) {
		return nil
	}
	s.Messages += uint64(len(messages))
	return s.to.store(s.renamed(key), messages)
}

func (s *selection) storeHistory(key meta.Key, entries []queue.Entry) error {
	if !s.scope.covers(key) {
		return nil
	}
	s.History += uint64(len(entries))
	return s.to.storeHistory(s.renamed(key), entries)
}

func (s *selection) storeOffsets(key meta.Key, next segment.MessageID, positions []fsm.Position) error {
	if !s.scope.covers(key) {
		return nil
	}
	return s.to.storeOffsets(s.renamed(key), next, positions)
}
