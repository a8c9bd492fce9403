package segment

import "iter"

// firstFetched is the number of a log's first file of messages from a peer.
const firstFetched = 900_000_000_000

// Fetched reports whether the file holds messages that a replica lacked. Like a
// rewritten one, it is storage for bodies and is never replayed.
func (n Name) Fetched() bool { return n.Number >= firstFetched }

// place sorts fetched files first, so that the last file is the active one.
func (n Name) place() uint64 { return n.Number - firstFetched }

// announceFetched gives the machine the fetched files, and returns the others.
func (l *Log) announceFetched(files []*File) []*File {
	for l.lastFetched.Store(firstFetched); len(files) > 0 && files[0].Fetched(); files = files[1:] {
		l.lastFetched.Store(files[0].Number)
		l.machine.AddFile(files[0], false)
	}
	return files
}

// WriteFetched durably stores batches, which come in order of their first IDs, in
// a file of their own. Written sees each record. Any goroutine may call it.
func (l *Log) WriteFetched(batches iter.Seq2[MessageID, *Batch], written func(*Record) error) (*File, error) {
	return l.writeBatches(newName(l.lastFetched.Add(1), 1), batches, written)
}

func (l *Log) writeBatches(name Name, batches iter.Seq2[MessageID, *Batch], written func(*Record) error) (*File, error) {
	return l.writeBodies(name, Rewrite{Written: written, overlapped: true}, func(w *rewriter) error {
		for first, batch := range batches {
			if err := l.writeBatch(w, batch, first); err != nil {
				return err
			}
		}
		return l.links.Sync()
	})
}

func (l *Log) writeBatch(w *rewriter, batch *Batch, first MessageID) error {
	if batch.Filed() {
		if err := l.links.Add(uint64(first), batch.large); err != nil {
			return err
		}
	}
	err := batch.eachChunk(first, func(chunk Record) error {
		w.emit(chunk, 0)
		return w.err
	})
	if err != nil {
		return err
	}
	w.emit(batch.record(first), publishPrefixBytes)
	return w.err
}
