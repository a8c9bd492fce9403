package amqptype

import (
	"bytes"
	"errors"
	"slices"
	"strings"
	"testing"
)

var samples = []Value{
	Bool(true), Uint(0), Uint(300), Ulong(1 << 40), Timestamp(-1), UUID([16]byte{1}), String("größe"), Binary(strings.Repeat("x", 256)), Symbols("a", "b"),
	List(nil, Uint(1), List()), Map(Symbol("k"), Array(KindMap, Map(String("a"), nil))), Composite(0x70, Bool(true)), Describe(Symbol("name"), String("v")),
}

func TestEncodingsAreTheSpecifications(t *testing.T) {
	for want, got := range map[string]Value{
		"\x43": Uint(0), "\x52\xff": Uint(255), "\x70\x00\x00\x01\x00": Uint(256), "\xa1\x02hi": String("hi"), "\xa3\x01s": Symbol("s"),
		"\x83\xff\xff\xff\xff\xff\xff\xff\xff": Timestamp(-1), "\xc0\x03\x02\x40\x41": List(nil, Bool(true)),
	} {
		if string(got) != want {
			t.Errorf("got %x, want %x", []byte(got), want)
		}
	}
}

func TestAValueIsWholeOnlyAtItsEnd(t *testing.T) {
	for _, v := range samples {
		if got, rest, err := Check(append(v[:len(v):len(v)], 0x40)); err != nil || !bytes.Equal(got, v) || len(rest) != 1 {
			t.Errorf("%x: got %x, %v", []byte(v), []byte(got), err)
		}
		for size := range len(v) {
			if _, _, err := Check(v[:size]); !errors.Is(err, ErrTruncated) {
				t.Errorf("%x cut to %d bytes: %v", []byte(v), size, err)
			}
		}
	}
}

func TestLimits(t *testing.T) {
	deepest := Uint(1)
	for range MaxDepth {
		deepest = List(deepest)
	}
	manyNulls := Value("\xf0\x00\x00\x00\x05\xff\xff\xff\xff\x40")
	for i, c := range []struct {
		v    Value
		want error
	}{{deepest, nil}, {List(deepest), errTooDeep}, {manyNulls, errCount}, {Value("\xc1\x02\x01\x40"), errCount}} {
		if _, _, err := Check(c.v); !errors.Is(err, c.want) {
			t.Errorf("case %d: got %v, want %v", i, err, c.want)
		}
	}
}

// An array of 255 zeros takes four bytes, and 2 KiB once it is converted.
func TestElementsThatTakeNoBytesAreBoundedInAll(t *testing.T) {
	zeros := Value("\xe0\x02\xff\x44")
	for arrays, want := range map[int]error{4: nil, 1000: errTooManyEmpty} {
		if _, _, err := Check(List(slices.Repeat([]Value{zeros}, arrays)...)); !errors.Is(err, want) {
			t.Errorf("%d arrays: got %v, want %v", arrays, err, want)
		}
	}
}

// Every part of a checked value is a value too.
func FuzzCheck(f *testing.F) {
	for _, v := range samples {
		f.Add([]byte(v))
	}
	f.Fuzz(func(t *testing.T, src []byte) {
		whole, _, err := Check(src)
		for todo, visits := []Value{whole}, 0; err == nil && len(todo) > 0 && visits < 10_000; todo, visits = todo[1:], visits+1 {
			v := todo[0]
			if _, rest, err := Check(v); len(v) > 0 && (err != nil || len(rest) > 0) {
				t.Fatalf("%x is in %x, and is no value: %v", []byte(v), src, err)
			}
			switch _, inner := v.Described(); v.Kind() {
			case KindDescribed:
				todo = append(todo, inner)
			case KindList, KindArray:
				todo = append(todo, v.Elements()...)
			case KindMap:
				for key, item := range v.Pairs() {
					todo = append(todo, key, item)
				}
			}
		}
	})
}
