package parity

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"slices"
	"syscall"
	"testing"
)

const seed = 7

func random(length int) []byte {
	raw := make([]byte, length)
	_, _ = rand.NewChaCha8([32]byte{byte(length)}).Read(raw)
	return raw
}

func encode(t testing.TB, data []byte) []byte {
	t.Helper()
	encoder, err := NewEncoder(int64(len(data)))
	if err != nil {
		t.Fatal(err)
	}
	for piece := range slices.Chunk(data, 100_003) {
		if _, err = encoder.Write(piece); err != nil {
			t.Fatal(err)
		}
	}
	encoded, err := encoder.Finish(seed)
	if err != nil {
		t.Fatal(err)
	}
	return encoded
}

func rebuild(encoded []byte, protected io.ReaderAt) ([]Patch, error) {
	file, err := Open(bytes.NewReader(encoded), int64(len(encoded)), seed)
	if err != nil {
		return nil, err
	}
	return file.Rebuild(protected)
}

func mended(t *testing.T, encoded, damaged []byte) []byte {
	t.Helper()
	patches, err := rebuild(encoded, bytes.NewReader(damaged))
	if err != nil {
		t.Fatal(err)
	}
	for _, patch := range patches {
		damaged = append(damaged, make([]byte, max(0, int(patch.Offset)+len(patch.Bytes)-len(damaged)))...)
		copy(damaged[patch.Offset:], patch.Bytes)
	}
	return damaged
}

func invert(raw []byte) {
	for i := range raw {
		raw[i] ^= 0xff
	}
}

func TestEverySizeKeepsItsBudgetAndCoversABlock(t *testing.T) {
	for length := int64(1); length < 2<<30; length += 1 + length/5000 {
		l := layoutFor(length)
		onDisk := int64(divideUp(l.fileBytes(), blockBytes) * blockBytes)
		if onDisk > max(2*blockBytes, length*3/100) {
			t.Fatalf("%d bytes get %d of parity", length, onDisk)
		}
		// A block that is not aligned touches five shards.
		if l.rows > maxRows || parityRows*l.columns < min(5, divideUp(int(length), shardBytes)) {
			t.Fatalf("%d bytes are laid out as %+v", length, l)
		}
	}
}

func TestAnyBlockIsRebuilt(t *testing.T) {
	for _, length := range []int{1, 1023, 1024, 4097, 9000, 70_001, 409_000} {
		data := random(length)
		encoded := encode(t, data)
		for offset := 0; offset < length; offset += 511 + length/40 {
			damaged := bytes.Clone(data)
			invert(damaged[offset:min(length, offset+blockBytes)])
			if !bytes.Equal(mended(t, encoded, damaged), data) {
				t.Fatalf("the block at %d of %d bytes is not rebuilt", offset, length)
			}
		}
		if !bytes.Equal(mended(t, encoded, bytes.Clone(data[:max(0, length-blockBytes)])), data) {
			t.Fatalf("the missing end of %d bytes is not rebuilt", length)
		}
	}
}

func TestALargeFileSurvivesALongRunOrAnyTwoBlocks(t *testing.T) {
	data := random(16 << 20)
	encoded := encode(t, data)
	run, scattered := bytes.Clone(data), bytes.Clone(data)
	invert(run[5_000_001:][:400_000])
	invert(scattered[:blockBytes])
	invert(scattered[9*layoutFor(16<<20).rowBytes():][:blockBytes]) // In the same columns.
	if !bytes.Equal(mended(t, encoded, run), data) || !bytes.Equal(mended(t, encoded, scattered), data) {
		t.Fatal("it is not rebuilt")
	}
}

func TestBytesThatWereAppendedAreLeftAlone(t *testing.T) {
	data := random(5000)
	encoded := encode(t, data[:3333])
	damaged := bytes.Clone(data)
	damaged[3332]++
	if !bytes.Equal(mended(t, encoded, damaged), data) {
		t.Fatal("it is not rebuilt")
	}
}

func TestNoPatchIsEverWrong(t *testing.T) {
	data := random(40_000)
	encoded := encode(t, data)
	rng := rand.New(rand.NewPCG(1, 1))
	patched := 0
	for range 500 {
		damaged, hurt := bytes.Clone(data), bytes.Clone(encoded)
		for range rng.IntN(12) {
			damaged[rng.IntN(len(damaged))]++
		}
		hurt[rng.IntN(len(hurt))]++
		patches, err := rebuild(hurt, bytes.NewReader(damaged))
		if err != nil && !errors.Is(err, ErrMalformed) {
			t.Fatal(err)
		}
		for _, patch := range patches {
			patched++
			if !bytes.Equal(patch.Bytes, data[patch.Offset:][:len(patch.Bytes)]) {
				t.Fatalf("the patch at %d is wrong", patch.Offset)
			}
		}
	}
	if patched < 100 {
		t.Fatalf("only %d patches were checked", patched)
	}
}

func TestCheckFindsAnyDamagedByte(t *testing.T) {
	encoded := encode(t, random(3000))
	check := func() error {
		file, err := Open(bytes.NewReader(encoded), int64(len(encoded)), seed)
		if err != nil {
			return err
		}
		return file.Check()
	}
	if err := check(); err != nil {
		t.Fatal(err)
	}
	for i := range encoded {
		encoded[i] ^= 4
		if err := check(); !errors.Is(err, ErrMalformed) {
			t.Fatalf("damage to byte %d gives %v", i, err)
		}
		encoded[i] ^= 4
	}
}

// badSectors fails each read that reaches a stretch of its bytes.
type badSectors struct {
	*bytes.Reader
	from, to int64
}

func (b badSectors) ReadAt(dst []byte, offset int64) (int, error) {
	if offset < b.to && offset+int64(len(dst)) > b.from {
		return 0, syscall.EIO
	}
	return b.Reader.ReadAt(dst, offset)
}

func TestAnUnreadableBlockIsRebuiltWhole(t *testing.T) {
	data := random(100_000)
	encoded := encode(t, data)
	patches, err := rebuild(encoded, badSectors{bytes.NewReader(data), 8192, 12288})
	if err != nil || len(patches) != 1 || patches[0].Offset != 8192 || !bytes.Equal(patches[0].Bytes, data[8192:12288]) {
		t.Fatalf("got %d patches and %v", len(patches), err)
	}
	if _, err = rebuild(encoded, badSectors{bytes.NewReader(data), 0, 50_000}); !errors.Is(err, syscall.EIO) {
		t.Fatalf("a failing disk gives %v", err)
	}
}

func FuzzRebuild(f *testing.F) {
	data := random(2500)
	f.Add(encode(f, data), data[:2000])
	f.Fuzz(func(t *testing.T, encoded, damaged []byte) {
		if len(encoded) >= HeaderBytes {
			le.PutUint32(encoded[32:], sum(encoded[:32]))
		}
		if _, err := rebuild(encoded, bytes.NewReader(damaged)); err != nil && !errors.Is(err, ErrMalformed) {
			t.Fatal(err)
		}
	})
}

func BenchmarkEncode(b *testing.B) {
	data := random(16 << 20)
	b.SetBytes(int64(len(data)))
	for b.Loop() {
		encode(b, data)
	}
}

func TestAHeaderThatStopsShortIsUnfinished(t *testing.T) {
	for written := range HeaderBytes {
		encoded := encode(t, random(5000))
		clear(encoded[written:HeaderBytes])
		if _, err := Open(bytes.NewReader(encoded), int64(len(encoded)), seed); !errors.Is(err, ErrUnfinished) {
			t.Errorf("%d bytes of a header gave %v", written, err)
		}
	}
}
