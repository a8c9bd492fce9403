package segment

import (
	"cmp"
	"slices"
	"sync"

	"github.com/warrenmq/warren/internal/body"
)

// relinker makes again the links to bodies that a crash has taken, and then deletes the incoming files.
type relinker struct {
	store     *Store
	leftovers *body.Leftovers
	// pending has the logs that were there at the boot. It does not change.
	pending map[LogID]*relinkState
}

type relinkState struct {
	mu   sync.Mutex
	done bool
}

// start works in the background, so a boot waits for no log. One that is opened sooner sees to itself.
func (r *relinker) start(s *Store) (err error) {
	r.store = s
	if r.leftovers, err = s.bodies.Leftovers(); err != nil {
		return err
	}
	if !r.leftovers.MayBeNamed() {
		r.leftovers.Remove()
		return nil
	}
	logs, err := s.Logs(Durable)
	if err != nil {
		return err
	}
	r.pending = make(map[LogID]*relinkState, len(logs))
	for _, id := range logs {
		r.pending[id] = new(relinkState)
	}
	s.background.Go(r.relinkAll)
	return nil
}

// relinkAll leaves the files to the next boot if some log fails.
func (r *relinker) relinkAll() {
	var failures error
	for id := range r.pending {
		select {
		case <-r.store.closing:
			return
		default:
		}
		failures = cmp.Or(failures, r.ensureRelinked(id))
	}
	r.store.warn("linking logs to their bodies", failures)
	if failures == nil {
		r.leftovers.Remove()
	}
}

func (r *relinker) ensureRelinked(id LogID) error {
	state := r.pending[id]
	if state == nil {
		return nil
	}
	state.mu.Lock()
	defer state.mu.Unlock()
	if state.done {
		return nil
	}
	err := r.relink(id)
	state.done = err == nil
	return err
}

// relink reads the files that opening the log would replay. The links of all earlier ones were synced with them.
func (r *relinker) relink(id LogID) error {
	s := r.store
	if _, sealed := s.ReadSeal(Durable, id); sealed {
		return nil
	}
	if err := s.journal.ensureReplayed(id); err != nil {
		return err
	}
	files, err := s.Files(Durable, id)
	if err != nil {
		return err
	}
	files = slices.DeleteFunc(files, func(f *File) bool { return f.Fetched() })
	defer func() {
		for _, file := range files {
			file.Rest()
		}
	}()
	start, err := chooseStart(files)
	if err != nil {
		return err
	}
	links := s.bodies.Links(s.LogDir(Durable, id), true)
	for _, file := range files[start:] {
		if err = r.relinkFile(links, file); err != nil {
			return err
		}
	}
	return links.Sync()
}

func (r *relinker) relinkFile(links *body.Links, file *File) error {
	for record, err := range file.Records() {
		if err != nil {
			return err
		}
		if reference, filed := record.Filed(); filed {
			if err = r.leftovers.Relink(links, uint64(record.First), reference.ID); err != nil {
				return err
			}
		}
	}
	return nil
}

// forget comes before a log's files are deleted.
func (r *relinker) forget(id LogID) {
	if state := r.pending[id]; state != nil {
		state.mu.Lock()
		defer state.mu.Unlock()
		state.done = true
	}
}
