package body

import (
	"encoding/hex"
	"path/filepath"
	"strings"

	"github.com/warrenmq/warren/internal/vfs"
)

// Leftovers is the files that an earlier run left in a store's directory.
type Leftovers struct {
	store *Store
	paths []string
	// whole has those that a record may name.
	whole map[ID]string
}

// Leftovers lists the directory. It is called before anything is written there.
func (s *Store) Leftovers() (*Leftovers, error) {
	entries, err := s.fs.List(s.dir)
	l := &Leftovers{store: s, whole: map[ID]string{}}
	for _, entry := range entries {
		path := filepath.Join(s.dir, entry.Name)
		l.paths = append(l.paths, path)
		text, _, _ := strings.Cut(entry.Name, "-")
		id, err := hex.DecodeString(text)
		if err == nil && len(id) == len(ID{}) && filepath.Ext(path) == Extension {
			l.whole[ID(id)] = path
		}
	}
	return l, vfs.IgnoreMissing(err)
}

// MayBeNamed reports whether some log's record may name one of the files.
func (l *Leftovers) MayBeNamed() bool { return len(l.whole) > 0 }

// Relink makes a message's link again, if its body is among the files.
func (l *Leftovers) Relink(links *Links, message uint64, id ID) error {
	path, found := l.whole[id]
	if !found {
		return nil
	}
	return links.link(path, message)
}

// Remove deletes the files, once every link to them is durable.
func (l *Leftovers) Remove() {
	for _, path := range l.paths {
		l.store.remove(path)
	}
}
