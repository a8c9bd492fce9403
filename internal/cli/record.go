package cli

import (
	"bytes"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/warrenmq/warren/internal/definitions"
)

// record is an object from the API with all of its fields, so that any can be a column.
type record map[string]json.RawMessage

// field follows a path such as message_stats.publish. It is nil if there is none.
func (r record) field(path string) json.RawMessage {
	if value, found := r[path]; found {
		return value
	}
	name, rest, _ := strings.Cut(path, ".")
	if inner := r.object(name); inner != nil {
		return inner.field(rest)
	}
	return nil
}

func (r record) object(name string) (inner record) {
	_ = json.Unmarshal(r[name], &inner) // Anything else has no fields.
	return inner
}

// text is a string without its quotes, or else JSON. It is empty for what is missing or has nothing in it.
func (r record) text(path string) string {
	value := r.field(path)
	var text definitions.Text
	if json.Unmarshal(value, &text) == nil {
		return string(text)
	}
	var compact bytes.Buffer
	if json.Compact(&compact, value) != nil || compact.String() == "{}" || compact.String() == "[]" {
		return ""
	}
	return compact.String()
}

// rows has a path and a value for each field that holds something, however deep.
func (r record) rows(prefix string) (rows [][]string) {
	for _, name := range slices.Sorted(maps.Keys(r)) {
		if inner := r.object(name); inner != nil {
			rows = append(rows, inner.rows(prefix+name+".")...)
		} else if text := r.text(name); text != "" {
			rows = append(rows, []string{prefix + name, text})
		}
	}
	return rows
}

func printRecord(r *remote, object record) error {
	if r.json {
		return printIndented(r.OutOrStdout(), object)
	}
	return PrintRows(r.OutOrStdout(), object.rows(""))
}

type column struct{ title, field string }

// parseColumns reads words that are a field's path, or TITLE=path.
func parseColumns(specs string) (columns []column) {
	for _, spec := range strings.Fields(specs) {
		title, field, titled := strings.Cut(spec, "=")
		if !titled {
			field = title
		}
		columns = append(columns, column{title, field})
	}
	return columns
}
