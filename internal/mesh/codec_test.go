package mesh

import (
	"math"
	"reflect"
	"testing"
	"time"
)

func TestValuesTravelExactly(t *testing.T) {
	type value struct {
		Name       string
		ByName     map[string][]string
		Body, None []byte
		ID         [16]byte
		Unsigned   uint64
		Signed     int64
		Rates      []float64
		At, Never  time.Time
		Many       []bool
	}
	sent := value{
		Name: "\xff\x00é", ByName: map[string][]string{"\xc3": {"\x80"}}, Body: []byte{}, ID: [16]byte{15: 1},
		Unsigned: math.MaxUint64, Signed: math.MinInt64 + 1, Rates: []float64{0.1, 1.5, math.MaxFloat64},
		At: time.Unix(1_700_000_000, 123_456_789).UTC(), Many: make([]bool, 1<<18),
	}
	encoded, err := Marshal(sent)
	if err != nil {
		t.Fatal(err)
	}
	got, err := Unmarshal[value](encoded)
	clear(encoded)
	if err != nil || !reflect.DeepEqual(got, sent) {
		got.Many = nil
		t.Fatalf("got %+v: %v", got, err)
	}
}

func TestALaterVersionMayAddFields(t *testing.T) {
	type earlier struct{ A, C int }
	type later struct{ A, B, C int }
	encoded, _ := Marshal(later{1, 2, 3})
	if got, err := Unmarshal[earlier](encoded); err != nil || got != (earlier{1, 3}) {
		t.Errorf("the earlier reads %+v: %v", got, err)
	}
	encoded, _ = Marshal(earlier{1, 3})
	if got, err := Unmarshal[later](encoded); err != nil || got != (later{1, 0, 3}) {
		t.Errorf("the later reads %+v: %v", got, err)
	}
}
