package admin

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"sync"

	"github.com/warrenmq/warren/internal/definitions"
)

// maxColumnBytes bounds the parameters columns and sort, whose cost is paid for each row.
const maxColumnBytes = 4 << 10

// jsonField is where a struct keeps one key of its JSON.
type jsonField struct {
	index    []int
	optional bool
}

// jsonFields has a map[string]jsonField for each struct type that has been met.
var jsonFields sync.Map

func fieldsOf(t reflect.Type) map[string]jsonField {
	if known, found := jsonFields.Load(t); found {
		return known.(map[string]jsonField)
	}
	fields := map[string]jsonField{}
	for _, field := range reflect.VisibleFields(t) {
		if name, options, _ := strings.Cut(field.Tag.Get("json"), ","); name != "" && name != "-" {
			fields[name] = jsonField{field.Index, strings.HasPrefix(options, "omit")}
		}
	}
	jsonFields.Store(t, fields)
	return fields
}

// member returns what a value's JSON has under a key. It reads a struct
// directly, as encoding each row to pick from it would take most of a listing's time.
func member(value reflect.Value, key string) (reflect.Value, bool) {
	switch value = reflect.Indirect(value); value.Kind() {
	case reflect.Struct:
		field, known := fieldsOf(value.Type())[key]
		if !known {
			return value, false
		}
		found, err := value.FieldByIndexErr(field.index)
		return found, err == nil && (!field.optional || !found.IsZero())
	case reflect.Slice, reflect.Map:
		var object map[string]json.RawMessage
		encoded, err := json.Marshal(value.Interface())
		if err == nil && json.Unmarshal(encoded, &object) == nil && object[key] != nil {
			return reflect.ValueOf(object[key]), true
		}
	}
	return value, false
}

// columns are the keys to keep of an object. With none, all of it is kept.
type columns []column

type column struct {
	key string
	// label is the key as JSON, with its colon.
	label string
	inner columns
}

// splitPaths reads a parameter such as "name,message_stats.publish".
func splitPaths(parameter, list string) (paths [][]string, err error) {
	if len(list) > maxColumnBytes {
		return nil, badRequest(fmt.Sprintf("%s is longer than %d bytes", parameter, maxColumnBytes))
	}
	for path := range strings.SplitSeq(list, ",") {
		if path = strings.TrimSpace(path); path != "" {
			paths = append(paths, strings.Split(path, "."))
		}
	}
	return paths, nil
}

func columnsOf(paths [][]string) (kept columns) {
	rests := map[string][][]string{}
	for _, path := range paths {
		if len(path) == 0 {
			return nil
		}
		rests[path[0]] = append(rests[path[0]], path[1:])
	}
	for _, key := range slices.Sorted(maps.Keys(rests)) {
		quoted, _ := json.Marshal(key) // Any string can be written.
		kept = append(kept, column{key, string(quoted) + ":", columnsOf(rests[key])})
	}
	return kept
}

// columns returns those that the request asks for. With disable_stats they
// default to plain, which has what is declared and none of the live figures.
func (l listing) columns(plain string) (columns, error) {
	list := l.query.Get("columns")
	if list == "" && l.query.flag("disable_stats") {
		list = plain
	}
	paths, err := splitPaths("columns", list)
	return columnsOf(paths), err
}

// appendJSON writes the columns of an object, or of each in a list.
func (kept columns) appendJSON(out []byte, value reflect.Value) (_ []byte, err error) {
	if len(kept) == 0 && value.CanFloat() {
		return appendDecimal(out, value.Float()), nil
	} else if len(kept) == 0 {
		encoded, err := json.Marshal(value.Interface())
		return append(out, encoded...), err
	}
	if value.Kind() == reflect.Slice && value.Type().Elem().Kind() == reflect.Struct && value.Type() != reflect.TypeFor[definitions.Table]() {
		return kept.appendEach(out, value)
	}
	out = append(out, '{')
	for _, column := range kept {
		if inner, found := member(value, column.key); found && err == nil {
			out, err = column.inner.appendJSON(append(separate(out), column.label...), inner)
		}
	}
	return append(out, '}'), err
}

func (kept columns) appendEach(out []byte, list reflect.Value) (_ []byte, err error) {
	out = append(out, '[')
	for i := 0; i < list.Len() && err == nil; i++ {
		out, err = kept.appendJSON(separate(out), list.Index(i))
	}
	return append(out, ']'), err
}

// separate adds a comma, unless an object or a list has just begun.
func separate(out []byte) []byte {
	if last := out[len(out)-1]; last == '{' || last == '[' {
		return out
	}
	return append(out, ',')
}

// replyObject answers with an object, or the columns of it that were asked for.
func replyObject[T any](c *call, object T, plain string) error {
	kept, err := listing{c.query}.columns(plain)
	if err != nil {
		return err
	}
	encoded, err := kept.appendJSON(nil, reflect.ValueOf(object))
	if err != nil {
		return err
	}
	return c.response.send(http.StatusOK, encoded)
}
