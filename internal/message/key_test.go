package message

import (
	"math"
	"strings"
	"testing"
)

func withHeaders(headers Table) *Message {
	return &Message{Time: 1000, Properties: new(Properties{Flags: FlagHeaders, Headers: AppendTable(nil, headers)}).Append(nil)}
}

func wantRefusal(t *testing.T, err error, naming string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), naming) {
		t.Errorf("got error %v, want one naming %q", err, naming)
	}
}

func TestANumberIsTheKeyOfItsDigits(t *testing.T) {
	source := KeySource{Header: "k"}
	groupOf := func(v Value) uint64 { return source.Group(withHeaders(Table{{"k", v}})) }
	if groupOf(Int64(17)) != groupOf(String("17")) || groupOf(Int64(17)) == groupOf(Int64(18)) || groupOf(String("")) == 0 {
		t.Error("17 must be in the group of its digits alone, and an empty key in a group")
	}
	if source.Group(withHeaders(nil)) != 0 {
		t.Error("a message without the header has a group")
	}
}

func TestAKeyIsBounded(t *testing.T) {
	check := func(v Value) error {
		return KeySource{Header: "k"}.Check(&Properties{Headers: AppendTable(nil, Table{{"k", v}})})
	}
	if err := check(String(strings.Repeat("k", MaxKeyBytes))); err != nil {
		t.Error(err)
	}
	wantRefusal(t, check(String(strings.Repeat("k", MaxKeyBytes+1))), "the limit is 1024")
	wantRefusal(t, check(Bool(true)), "header 'k' is of type")
}

func dueAt(m *Message) (int64, error) {
	var p Parsed
	if err := p.Properties.Parse(m.Properties); err != nil {
		return 0, err
	}
	err := p.ReadDelay(m)
	return m.DueAt, err
}

func TestDueTimes(t *testing.T) {
	for name, c := range map[string]struct {
		headers Table
		want    int64
	}{
		"a delay":           {Table{{deliveryDelayHeader, Int64(5)}}, 1005},
		"a delay as text":   {Table{{deliveryDelayHeader, String("5")}}, 1005},
		"a negative delay":  {Table{{deliveryDelayHeader, Int64(math.MinInt64)}}, 0},
		"the longest delay": {Table{{deliveryDelayHeader, Int64(math.MaxInt64)}}, 1000 + MaxMilliseconds},
		"a time":            {Table{{deliveryTimeHeader, Int64(2000)}}, 2000},
		"a past time":       {Table{{deliveryTimeHeader, Int64(1000)}}, 0},
		"both":              {Table{{deliveryDelayHeader, Int64(5)}, {deliveryTimeHeader, Int64(2000)}}, 2000},
	} {
		if got, err := dueAt(withHeaders(c.headers)); got != c.want || err != nil {
			t.Errorf("%s: due at %d (%v), want %d", name, got, err, c.want)
		}
	}
	_, err := dueAt(withHeaders(Table{{deliveryDelayHeader, String("soon")}}))
	wantRefusal(t, err, deliveryDelayHeader)
}

func FuzzKeysAndDelays(f *testing.F) {
	f.Add(withHeaders(Table{{"k", Int64(1)}, {deliveryDelayHeader, Int64(5)}}).Properties)
	f.Add(withHeaders(Table{{"k", String("a")}, {deliveryTimeHeader, String("9000")}}).Properties)
	f.Fuzz(func(t *testing.T, properties []byte) {
		m, source := &Message{Time: 1000, Properties: properties}, KeySource{Header: "k"}
		if _, found := source.Key(m); found != (source.Group(m) != 0) {
			t.Fatalf("%x has a key or a group, and not both", properties)
		}
		if due, _ := dueAt(m); due != 0 && (due <= m.Time || due > m.Time+MaxMilliseconds) {
			t.Fatalf("%x is due at %d", properties, due)
		}
	})
}
