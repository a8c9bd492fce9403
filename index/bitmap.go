package index

import "math/bits"

const wordBits = 64

// bitmap has a bit for each ID of a chunk.
type bitmap [chunkIDs / wordBits]uint64

// maskOf has the bits of a word that are from one offset up to another. The two must overlap the word.
func maskOf(word, from, to int) uint64 {
	const all = ^uint64(0)
	low, high := max(from-word*wordBits, 0), min(to-word*wordBits, wordBits)
	return all << low & (all >> (wordBits - high))
}

func (b *bitmap) set(from, to int, member bool) {
	for word := from / wordBits; word*wordBits < to; word++ {
		if member {
			b[word] |= maskOf(word, from, to)
		} else {
			b[word] &^= maskOf(word, from, to)
		}
	}
}

func (b *bitmap) count(from, to int) (count int) {
	for word := from / wordBits; word*wordBits < to; word++ {
		count += bits.OnesCount64(b[word] & maskOf(word, from, to))
	}
	return count
}

// next returns the first offset from one on that is a member, or is not. It is chunkIDs if there is none.
func (b *bitmap) next(from int, member bool) int {
	var invert uint64
	if !member {
		invert = ^invert
	}
	wanted := ^uint64(0) << (from % wordBits)
	for word := from / wordBits; word < len(b); word++ {
		if found := (b[word] ^ invert) & wanted; found != 0 {
			return word*wordBits + bits.TrailingZeros64(found)
		}
		wanted = ^uint64(0)
	}
	return chunkIDs
}

// end is the offset after the last member.
func (b *bitmap) end() int {
	for word := len(b) - 1; word >= 0; word-- {
		if b[word] != 0 {
			return word*wordBits + bits.Len64(b[word])
		}
	}
	return 0
}

// runs counts the members that follow a hole, or the start.
func (b *bitmap) runs() (count int) {
	var carry uint64
	for _, word := range b {
		count += bits.OnesCount64(word &^ (word<<1 | carry))
		carry = word >> (wordBits - 1)
	}
	return count
}

func (b *bitmap) edges() (edges []uint16) {
	for at := b.next(0, true); at < chunkIDs; at = b.next(at, len(edges)%2 == 0) {
		edges = append(edges, uint16(at))
	}
	return edges
}
