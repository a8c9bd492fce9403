package body

import (
	"cmp"
	"context"
	"path/filepath"
	"sync"
	"time"

	"github.com/warrenmq/warren/internal/vfs"
)

const (
	// DefaultBudget is the memory that a node's bodies share unless it is told otherwise.
	DefaultBudget = 64 << 20
	// maxSyncs keeps many large bodies from filling the disk's queue ahead of a small confirm.
	maxSyncs = 4
	// lingerTime is how long a body from another node stays, for the other queues that take it.
	lingerTime = 10 * time.Second
	// partExtension is that of a file which no record can name.
	partExtension = ".part"
)

// Options configure a Store.
type Options struct {
	// Budget is DefaultBudget by default.
	Budget int64
	// Refusal returns why no file may be created now, or nil.
	Refusal func() error
	// OnFailure hears why a body could not be stored, or a file deleted.
	OnFailure func(error)
}

// Store is what a node's large bodies share.
type Store struct {
	fs      vfs.FS
	dir     string
	options Options
	budget  budget
	// syncs has a token for each file that is being synced.
	syncs    chan struct{}
	removals background

	mu sync.Mutex
	// incoming has the bodies that are durable in the directory.
	incoming map[ID]*Body
	// arriving has a channel for each that is being obtained, which closes when that has ended.
	arriving map[ID]chan struct{}
	// lingering has those that the store itself holds, and until when.
	lingering map[*Body]time.Time
}

// NewStore returns a store whose new files go in a directory that exists.
func NewStore(fsys vfs.FS, dir string, options Options) *Store {
	s := &Store{
		fs: fsys, dir: dir, options: options, syncs: make(chan struct{}, maxSyncs),
		incoming: map[ID]*Body{}, arriving: map[ID]chan struct{}{}, lingering: map[*Body]time.Time{},
	}
	s.budget.limit = cmp.Or(options.Budget, DefaultBudget)
	return s
}

// MemoryBytes is how much of the budget is in use.
func (s *Store) MemoryBytes() int64 { return s.budget.used.Load() }

// newPath is never the same twice, as a body may come again while its last file is being deleted.
func (s *Store) newPath(id ID, extension string) string {
	return filepath.Join(s.dir, id.String()+"-"+NewID().String()[:8]+extension)
}

func (s *Store) remove(path string) {
	if err := vfs.IgnoreMissing(s.fs.Remove(path)); err != nil {
		s.options.OnFailure(err)
	}
}

func (s *Store) list(size int64, own *ownFile) *Body {
	b := New(Reference{ID: own.id, Size: size}, own)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.incoming[b.ID] = b
	return b
}

func (s *Store) unlist(own *ownFile) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if b := s.incoming[own.id]; b != nil && b.source == Source(own) {
		delete(s.incoming, own.id)
	}
}

// distrust keeps any more logs from linking to a body that is damaged, so that it is fetched again.
func (s *Store) distrust(id ID) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.incoming, id)
}

// Find returns a hold on an incoming body, or nil.
func (s *Store) Find(reference Reference) *Body {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.find(reference)
}

func (s *Store) find(reference Reference) *Body {
	if b := s.incoming[reference.ID]; b != nil && b.Size == reference.Size && b.TryHold() {
		return b
	}
	return nil
}

// Verify reads all of a body that only the caller has. It keeps a small one in memory, so that it is not read twice.
func (s *Store) Verify(b *Body) error {
	if b.InMemory() {
		return nil
	}
	// The other half is for publishers, for whom the disk costs more.
	if b.Size > InlineBytes || !s.budget.take(b.Pieces(), s.budget.limit/2) {
		for _, err := range b.All() {
			if err != nil {
				return err
			}
		}
		return nil
	}
	pieces := make([][]byte, 0, b.Pieces())
	for number := range b.Pieces() {
		buffer := NewBuffer()
		piece, err := b.Piece(number, buffer)
		if err != nil {
			s.budget.free(append(pieces, buffer[:0]), b.Pieces())
			return err
		}
		pieces = append(pieces, piece)
	}
	b.pieces, b.budget = pieces, &s.budget
	return nil
}

// File returns a hold on an incoming body with the same bytes, to which logs can link. It writes them only if they have no file yet.
func (s *Store) File(b *Body) (*Body, error) {
	if err := b.Err(); err != nil {
		return nil, err
	}
	reference := Reference{ID: cmp.Or(b.ID, NewID()), Size: b.Size}
	return s.obtain(context.Background(), reference, func() (*Body, error) {
		if stored, ok := b.source.(*file); ok {
			if linked := s.adopt(stored.path, reference); linked != nil {
				return linked, nil
			}
		}
		return s.write(reference, func(w *Writer) error {
			for piece, err := range b.All() {
				if err != nil || w.err != nil {
					return err
				}
				w.Add(piece)
			}
			return nil
		})
	})
}

// adopt makes a log's file an incoming one again, or returns nil.
func (s *Store) adopt(path string, reference Reference) *Body {
	own := &ownFile{store: s, path: s.newPath(reference.ID, Extension), id: reference.ID}
	if s.fs.Link(path, own.path) != nil {
		return nil
	}
	if s.fs.SyncDir(s.dir) != nil {
		s.remove(own.path)
		return nil
	}
	return s.list(reference.Size, own)
}

// Obtain returns a hold on an incoming body from another node. It has fetch write the body only if the store lacks it,
// and keeps it for a while afterwards. So a node stores it once, however many of its queues it comes for.
func (s *Store) Obtain(ctx context.Context, reference Reference, fetch func(*Writer) error) (*Body, error) {
	b, err := s.obtain(ctx, reference, func() (*Body, error) { return s.write(reference, fetch) })
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, held := s.lingering[b]; !held {
		b.Hold()
	}
	s.lingering[b] = time.Now().Add(lingerTime)
	return b, nil
}

// obtain lets one caller at a time make a body that the store lacks.
func (s *Store) obtain(ctx context.Context, reference Reference, create func() (*Body, error)) (*Body, error) {
	for {
		found, turn, mine := s.findOrClaim(reference)
		if found != nil {
			return found, nil
		}
		if mine {
			defer s.endClaim(reference.ID)
			return create()
		}
		select {
		case <-turn:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

func (s *Store) findOrClaim(reference Reference) (found *Body, turn <-chan struct{}, mine bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if found = s.find(reference); found != nil {
		return found, nil, false
	}
	if other := s.arriving[reference.ID]; other != nil {
		return nil, other, false
	}
	s.arriving[reference.ID] = make(chan struct{})
	return nil, nil, true
}

func (s *Store) endClaim(id ID) {
	s.mu.Lock()
	defer s.mu.Unlock()
	close(s.arriving[id])
	delete(s.arriving, id)
}

func (s *Store) write(reference Reference, fill func(*Writer) error) (*Body, error) {
	w := s.newFileWriter(reference, true)
	if err := fill(w); err != nil {
		w.Abandon()
		return nil, err
	}
	b := w.Finish()
	if err := b.Err(); err != nil {
		return nil, err
	}
	return b, nil
}

// Tidy lets go of the bodies that have lingered for long enough. It is called now and then.
func (s *Store) Tidy() { s.endLingering(time.Now()) }

func (s *Store) endLingering(by time.Time) {
	var ended []*Body
	s.mu.Lock()
	for b, until := range s.lingering {
		if !until.After(by) {
			ended = append(ended, b)
			delete(s.lingering, b)
		}
	}
	s.mu.Unlock()
	for _, b := range ended {
		b.Release()
	}
}

// Close returns once the files that nobody holds are deleted. Those that are released later are left to the next boot.
func (s *Store) Close() {
	s.endLingering(time.Now().Add(lingerTime))
	s.removals.stop()
}

// background is goroutines that end before a store does.
type background struct {
	mu      sync.Mutex
	stopped bool
	running sync.WaitGroup
}

func (b *background) start(work func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !b.stopped {
		b.running.Go(work)
	}
}

func (b *background) stop() {
	b.mu.Lock()
	b.stopped = true
	b.mu.Unlock()
	b.running.Wait()
}
