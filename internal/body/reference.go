package body

import (
	"crypto/rand"
	"encoding/hex"

	"github.com/warrenmq/warren/internal/field"
)

// maxBytes is above the largest body that a broker can be set to take.
const maxBytes = 1 << 30

// ID names a body's file on every node, and seeds its checksums.
type ID [16]byte

// NewID returns a random one.
func NewID() (id ID) {
	_, _ = rand.Read(id[:]) // It never fails.
	return id
}

func (id ID) String() string { return hex.EncodeToString(id[:]) }

// Reference is what a record or another node needs to know of a body.
type Reference struct {
	// ID is zero unless the body has a file of its own.
	ID   ID
	Size int64
}

// HasFile reports whether the body has a file of its own.
func (r Reference) HasFile() bool { return r.ID != ID{} }

// Pieces is how many the body has.
func (r Reference) Pieces() int { return int((r.Size + PieceBytes - 1) / PieceBytes) }

// PieceSize is the size of one.
func (r Reference) PieceSize(number int) int {
	return int(min(PieceBytes, r.Size-int64(number)*PieceBytes))
}

// Valid reports whether its size is one that a body can have.
func (r Reference) Valid() bool { return r.Size > 0 && r.Size <= maxBytes }

// AppendTo encodes it for another node.
func (r Reference) AppendTo(dst []byte) []byte {
	return field.AppendNumbers(field.AppendBytes(dst, r.ID[:]), uint64(r.Size))
}

// ReadReference reads what AppendTo wrote. The caller checks that it is valid.
func ReadReference(from *field.Reader) (r Reference) {
	copy(r.ID[:], from.Bytes())
	r.Size = int64(from.Number())
	return r
}
