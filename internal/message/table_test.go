package message

import (
	"bytes"
	"errors"
	"slices"
	"strings"
	"testing"
)

var valueVectors = []struct{ encoded, typeName, text string }{
	{"t\x02", "bool", "true"},
	{"b\xff", "byte", "-1"},
	{"B\xff", "unsignedbyte", "255"},
	{"s\xff\xfe", "short", "-2"},
	{"u\xff\xfe", "unsignedshort", "65534"},
	{"I\xff\xff\xff\xfd", "signedint", "-3"},
	{"i\xff\xff\xff\xfd", "unsignedint", "4294967293"},
	{"l\xff\xff\xff\xff\xff\xff\xff\xfc", "long", "-4"},
	{"L\xff\xff\xff\xff\xff\xff\xff\xfc", "long", "-4"},
	{"f\x3f\xc0\x00\x00", "float", "1.5"},
	{"d\x3f\xf8\x00\x00\x00\x00\x00\x00", "double", "1.5"},
	{"D\x02\x00\x00\x01\x3a", "decimal", "314e-2"},
	{"S\x00\x00\x00\x02hi", "longstr", "hi"},
	{"x\x00\x00\x00\x02hi", "binary", "hi"},
	{"A\x00\x00\x00\x03b\x01V", "array", "[1,void]"},
	{"T\x00\x00\x00\x00\x00\x00\x01\x00", "timestamp", "256"},
	{"F\x00\x00\x00\x04\x01at\x00", "table", "{a=false}"},
	{"V", "void", "void"},
}

func wantError(t *testing.T, err error, cause string) {
	t.Helper()
	if _, malformed := errors.AsType[*MalformedError](err); !malformed || !strings.Contains(err.Error(), cause) {
		t.Fatalf("got error %v, want a MalformedError naming %q", err, cause)
	}
}

func decodeValue(t *testing.T, encoded string) Value {
	t.Helper()
	table, err := DecodeTable([]byte("\x01k" + encoded))
	if err != nil || len(table) != 1 {
		t.Fatalf("%q gave %v, %v", encoded, table, err)
	}
	return table[0].Value
}

func TestEveryKindDecodes(t *testing.T) {
	for _, want := range valueVectors {
		v := decodeValue(t, want.encoded)
		if v.Kind() != Kind(want.encoded[0]) || v.TypeName() != want.typeName || v.String() != want.text {
			t.Errorf("%q gave %s %s", want.encoded, v.TypeName(), v)
		}
		raw := []byte("\x01k" + want.encoded)
		for n := 1; n < len(raw); n++ {
			wantError(t, validateTable(raw[:n]), "truncated field")
		}
	}
	wantError(t, validateTable([]byte("\x01kA\x00\x00\x00\x01Z")), "unknown field type 'Z'")
}

func TestAccessorsAcceptOnlyTheirKind(t *testing.T) {
	items, table := []Value{Int32(-1), Void()}, Table{{"a", Bytes([]byte("b"))}}
	values := []Value{Bool(true), Int64(-5), Float64(0.5), String("s"), Timestamp(9), Array(items...), Nested(table), Void()}
	for i, v := range values {
		b, isBool := v.AsBool()
		n, isInt := v.AsInt()
		f, isFloat := v.AsFloat()
		s, isString := v.AsString()
		seconds, isTimestamp := v.AsTimestamp()
		gotItems, isArray := v.AsArray()
		gotTable, isTable := v.AsTable()
		right := []bool{b, n == -5, f == 0.5, s == "s", seconds == 9, slices.Equal(gotItems, items), slices.Equal(gotTable, table)}
		for j, ok := range []bool{isBool, isInt, isFloat, isString, isTimestamp, isArray, isTable} {
			if ok != (i == j) || right[j] != ok {
				t.Errorf("accessor %d on %s: ok %v, right value %v", j, v.TypeName(), ok, right[j])
			}
		}
	}
}

func TestValueEqual(t *testing.T) {
	for _, c := range []struct {
		a, b Value
		want bool
	}{
		{Int32(-1), decodeValue(t, "b\xff"), true},
		{Int32(-1), decodeValue(t, "B\xff"), false},
		{Int64(1), Float64(1), false},
		{Int64(1), Timestamp(1), false},
		{Float64(1.5), decodeValue(t, "f\x3f\xc0\x00\x00"), true},
		{Bool(true), decodeValue(t, "t\x02"), true},
		{String("a"), String("b"), false},
		{Void(), decodeValue(t, "V"), true},
		{Array(Int32(1)), Array(Int64(1)), true},
		{Array(Int32(1), Int32(2)), Array(Int32(2), Int32(1)), false},
		{Nested(Table{{"a", Int32(1)}, {"b", Void()}}), Nested(Table{{"b", Void()}, {"a", Int64(1)}}), true},
		{Nested(Table{{"a", Void()}}), Nested(Table{{"b", Void()}}), false},
	} {
		if c.a.Equal(c.b) != c.want || c.b.Equal(c.a) != c.want {
			t.Errorf("%s %s equal to %s %s: want %v", c.a.TypeName(), c.a, c.b.TypeName(), c.b, c.want)
		}
	}
}

func TestTableEditsCopy(t *testing.T) {
	table := append(make(Table, 0, 4), Field{"b", Int32(1)}, Field{"a", Int32(2)})
	for want, got := range map[string]Table{
		"{b=3,a=2}":     table.With("b", Int32(3)),
		"{b=1,a=2,c=3}": table.With("c", Int32(3)),
		"{b=1,a=2,d=4}": table.With("d", Int32(4)),
		"{a=2}":         table.Without("b"),
		"{a=2,b=1}":     table.Sorted(),
		"{b=1,a=2}":     table,
	} {
		if Nested(got).String() != want {
			t.Errorf("got %s, want %s", Nested(got), want)
		}
	}
}

func TestDepthLimit(t *testing.T) {
	for _, wrap := range []func(Value) Value{
		func(v Value) Value { return Array(v) },
		func(v Value) Value { return Nested(Table{{"k", v}}) },
	} {
		v := Void()
		for range MaxTableDepth - 1 {
			v = wrap(v)
		}
		if err := validateTable(AppendTable(nil, Table{{"k", v}})); err != nil {
			t.Fatal(err)
		}
		tooDeep := Table{{"k", wrap(v)}}
		_, err := DecodeTable(AppendTable(nil, tooDeep))
		wantError(t, err, "tables and arrays are nested more than 64 deep")
		if _, found := FindField(AppendTable(nil, tooDeep), "k"); found {
			t.Error("FindField returned a value that is too deep")
		}
	}
}

func FuzzDecodeTable(f *testing.F) {
	for _, v := range valueVectors {
		f.Add([]byte("\x01aV\x01k" + v.encoded))
	}
	f.Fuzz(func(t *testing.T, raw []byte) {
		found, isFound := FindField(raw, "k")
		table, err := DecodeTable(raw)
		if err != nil {
			wantError(t, err, "table")
			return
		}
		if again := AppendTable(nil, table); !bytes.Equal(again, raw) {
			t.Fatalf("%q came back as %q", raw, again)
		}
		if want, ok := table.Get("k"); ok != isFound || want != found {
			t.Fatalf("FindField gave %s, Get gave %s", found, want)
		}
		if !Nested(table).Equal(Nested(table.Sorted())) {
			t.Fatalf("%s differs from itself sorted", Nested(table))
		}
	})
}
