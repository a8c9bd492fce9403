package message

import (
	"slices"
	"strings"
)

// Field is one entry of a table.
type Field struct {
	Name  string
	Value Value
}

// Table is a field table in wire order. A name may repeat; the first counts.
// No method changes its receiver.
type Table []Field

// Get returns the value of the named field.
func (t Table) Get(name string) (Value, bool) {
	if i := t.index(name); i >= 0 {
		return t[i].Value, true
	}
	return Value{}, false
}

// With returns a copy in which the named field is replaced, or added at the end.
func (t Table) With(name string, v Value) Table {
	changed := append(make(Table, 0, len(t)+1), t...)
	if i := t.index(name); i >= 0 {
		changed[i].Value = v
		return changed
	}
	return append(changed, Field{name, v})
}

// Without returns a copy that has no field of that name.
func (t Table) Without(name string) Table {
	return slices.DeleteFunc(slices.Clone(t), func(f Field) bool { return f.Name == name })
}

// Sorted returns a copy ordered by name.
func (t Table) Sorted() Table {
	sorted := slices.Clone(t)
	slices.SortStableFunc(sorted, func(a, b Field) int { return strings.Compare(a.Name, b.Name) })
	return sorted
}

// Equal reports whether two tables have the same names with [Value.Equal]
// values, in any order.
func (t Table) Equal(other Table) bool {
	return len(t) == len(other) && slices.EqualFunc(t.Sorted(), other.Sorted(), func(a, b Field) bool {
		return a.Name == b.Name && a.Value.Equal(b.Value)
	})
}

func (t Table) index(name string) int {
	return slices.IndexFunc(t, func(f Field) bool { return f.Name == name })
}

// Text returns the named field if it is a string.
func (t Table) Text(name string) (string, bool) {
	value, _ := t.Get(name)
	return value.AsString()
}

// Int returns the named field if it is an integer.
func (t Table) Int(name string) (int64, bool) {
	value, _ := t.Get(name)
	return value.AsInt()
}

// Bool returns the named field if it is a boolean.
func (t Table) Bool(name string) (value, ok bool) {
	field, _ := t.Get(name)
	return field.AsBool()
}
