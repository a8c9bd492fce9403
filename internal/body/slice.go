package body

// Slice returns some of a body's bytes as a body, with one hold.
func (b *Body) Slice(offset, size int64) *Body {
	if size == b.Size {
		return b.Hold()
	}
	return New(Reference{Size: size}, slice{b.Hold(), offset})
}

// slice is the Source of a body that is part of another.
type slice struct {
	whole  *Body
	offset int64
}

func (s slice) Piece(number, size int, into *Buffer) ([]byte, error) {
	scratch := NewBuffer()
	defer scratch.Free()
	at := s.offset + int64(number)*PieceBytes
	for filled := 0; filled < size; {
		piece, err := s.whole.Piece(int(at/PieceBytes), scratch)
		if err != nil {
			return nil, err
		}
		copied := copy(into[filled:size], piece[at%PieceBytes:])
		filled, at = filled+copied, at+int64(copied)
	}
	return into[:size], nil
}

func (s slice) Close() { s.whole.Release() }
