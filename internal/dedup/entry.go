package dedup

import (
	"crypto/sha256"
	"encoding/binary"

	"github.com/warrenmq/warren/index"
	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/segment"
)

// Digest is the first half of a key's SHA-256, so that no two keys are ever taken for one. Zero stands for no key.
type Digest struct{ high, low uint64 }

// DigestOf returns a key's.
func DigestOf(key []byte) Digest {
	sum := sha256.Sum256(key)
	return readDigest(sum[:])
}

const digestBytes = 16

var le = binary.LittleEndian

func readDigest(raw []byte) Digest { return Digest{le.Uint64(raw), le.Uint64(raw[8:])} }

func (d Digest) appendTo(dst []byte) []byte {
	return le.AppendUint64(le.AppendUint64(dst, d.high), d.low)
}

// IsZero reports whether it stands for no key.
func (d Digest) IsZero() bool { return d == Digest{} }

// Entry is one arrival of a key.
type Entry struct {
	Digest Digest
	// ID is that of the key's own message.
	ID segment.MessageID
	// It counts until the time Until or, if that is zero, while Message is live.
	Until   int64
	Message segment.MessageID
}

// AppendBody appends the body of the key's message.
func (e *Entry) AppendBody(dst []byte) []byte {
	dst = e.Digest.appendTo(dst)
	if e.Until != 0 {
		return field.AppendNumbers(dst, uint64(e.Until))
	}
	return field.AppendNumbers(dst, 0, uint64(e.Message))
}

// ParseEntry undoes AppendBody.
func ParseEntry(id segment.MessageID, body []byte) (e Entry, valid bool) {
	if len(body) <= digestBytes {
		return e, false
	}
	rest := field.Reader{Rest: body[digestBytes:]}
	e = Entry{Digest: readDigest(body), ID: id, Until: int64(rest.Number())}
	if e.Until == 0 {
		e.Message = segment.MessageID(rest.Number())
	}
	return e, rest.Err() == nil
}

// View is a queue's state at one moment.
type View struct {
	// Keys has the IDs of the keys that it retains. It knows nothing of those from End on.
	Keys *index.Set
	End  segment.MessageID
	Live *index.Set
}

// Counts reports whether an entry makes a message that arrives at a time a duplicate.
func (v View) Counts(e *Entry, at int64) bool {
	return v.Keys.Contains(e.ID) && (e.Until > at || e.Until == 0 && v.Live.Contains(e.Message))
}

// mayCount asks no clock, as a follower's may be wrong.
func (v View) mayCount(e *Entry) bool { return e.ID >= v.End || v.Counts(e, 0) }
