package bench

import (
	"bytes"
	"encoding/binary"
	"math/rand/v2"
)

const (
	stampBytes   = 16
	sequenceBits = 48
	maxStreams   = 1 << (64 - sequenceBits)
	// minFillerPoolBytes is how much is sent before a filler repeats, which must
	// be more than a broker's compressor looks back over.
	minFillerPoolBytes = 8 << 20
)

// stamp is what a body says about its message.
type stamp struct {
	stream     int
	sequence   uint64
	sentMicros int64 // On the run's clock.
}

func (s stamp) id() uint64 { return uint64(s.stream)<<sequenceBits | s.sequence }

func stampOf(id, sentMicros uint64) stamp {
	return stamp{int(id >> sequenceBits), id & (1<<sequenceBits - 1), int64(sentMicros)}
}

// bodies makes and checks bodies. Each is a stamp and then a filler from a pool.
type bodies struct {
	json        bool
	key         uint64
	stampBytes  int
	fillerBytes int
	fillers     []byte
	fillerMask  uint64 // Their count, a power of two, less one.
	streamGap   uint64 // Keeps streams that run in step far apart in the pool.
}

func newBodies(c *Config) *bodies {
	var seed [32]byte
	binary.LittleEndian.PutUint64(seed[:], c.Seed)
	source := rand.NewChaCha8(seed)
	b := &bodies{json: c.JSONBodies, key: source.Uint64(), stampBytes: stampBytes}
	if b.json {
		b.stampBytes = len(jsonStamp)
	}
	b.fillerBytes = c.BodyBytes - b.stampBytes
	count := 1
	for b.fillerBytes > 0 && count*b.fillerBytes < minFillerPoolBytes {
		count *= 2
	}
	b.fillerMask, b.streamGap = uint64(count-1), uint64(count/c.streams()|1)
	b.fillers = make([]byte, count*b.fillerBytes)
	if b.json {
		fillWithJSON(b.fillers, b.fillerBytes, rand.New(source))
	} else {
		_, _ = source.Read(b.fillers) // It cannot fail.
	}
	return b
}

func (b *bodies) filler(s stamp) []byte {
	at := int((s.sequence+uint64(s.stream)*b.streamGap)&b.fillerMask) * b.fillerBytes
	return b.fillers[at : at+b.fillerBytes]
}

// appendStamp scrambles a binary stamp, since in a small body a counter and a
// clock would be all there is, and would compress to nothing.
func (b *bodies) appendStamp(dst []byte, s stamp) []byte {
	if b.json {
		return appendJSONStamp(dst, s)
	}
	scrambled := scramble(s.id() ^ b.key)
	dst = binary.LittleEndian.AppendUint64(dst, scrambled)
	return binary.LittleEndian.AppendUint64(dst, uint64(s.sentMicros)^scramble(scrambled))
}

// parse returns a body's stamp, and whether the body is one that b makes.
func (b *bodies) parse(body []byte) (s stamp, intact bool) {
	if len(body) != b.stampBytes+b.fillerBytes {
		return s, false
	}
	if b.json {
		s, intact = parseJSONStamp(body)
	} else {
		scrambled := binary.LittleEndian.Uint64(body)
		sent := binary.LittleEndian.Uint64(body[8:]) ^ scramble(scrambled)
		s, intact = stampOf(unscramble(scrambled)^b.key, sent), sent>>sequenceBits == 0
	}
	return s, intact && bytes.Equal(body[b.stampBytes:], b.filler(s))
}

const (
	multiplier        = 0x9E3779B97F4A7C15 // 2^64 over the golden ratio.
	inverseMultiplier = 0xF1DE83E19937733D // Their product is 1, modulo 2^64.
)

// scramble is a permutation that makes consecutive numbers look random.
func scramble(x uint64) uint64 { return fold(fold(x*multiplier) * multiplier) }

func unscramble(x uint64) uint64 { return fold(fold(x)*inverseMultiplier) * inverseMultiplier }

// fold is its own inverse.
func fold(x uint64) uint64 { return x ^ x>>32 }
