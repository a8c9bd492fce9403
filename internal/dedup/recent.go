package dedup

import "github.com/warrenmq/warren/index"

// recent is entries that no file has, in order of ID. The zero value is empty.
type recent struct {
	entries []Entry
	// latest has the last entry of each digest, by its place among all that have been added. Dropped counts those gone from the front.
	latest  map[Digest]int
	dropped int
	// nonce is that of the last entry's record.
	nonce uint64
}

func (r *recent) add(e Entry, nonce uint64) {
	if r.latest == nil {
		r.latest = map[Digest]int{}
	}
	r.latest[e.Digest] = r.dropped + len(r.entries)
	r.entries, r.nonce = append(r.entries, e), nonce
}

func (r *recent) find(d Digest) *Entry {
	if place, found := r.latest[d]; found {
		return &r.entries[place-r.dropped]
	}
	return nil
}

// dropWhile drops the first entries, and returns a run that covers them.
func (r *recent) dropWhile(isDead func(*Entry) bool) (ids index.Run) {
	count := 0
	for ; count < len(r.entries) && isDead(&r.entries[count]); count++ {
		if d := r.entries[count].Digest; r.latest[d] == r.dropped+count {
			delete(r.latest, d)
		}
	}
	if count > 0 {
		ids = index.Run{First: r.entries[0].ID, Next: r.entries[count-1].ID + 1}
	}
	r.entries, r.dropped = r.entries[count:], r.dropped+count
	if len(r.entries) == 0 {
		*r = recent{}
	}
	return ids
}
