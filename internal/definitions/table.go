package definitions

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/warrenmq/warren/internal/message"
)

const maxFieldNameBytes = 255

// Table is an AMQP table as a JSON object. A number with no point and no
// exponent is a 64-bit integer; any other is a double.
type Table message.Table

// MarshalJSON implements json.Marshaler.
func (t Table) MarshalJSON() ([]byte, error) { return appendTable(nil, message.Table(t)), nil }

func appendTable(out []byte, table message.Table) []byte {
	out = append(out, '{')
	for i, field := range slices.CompactFunc(table.Sorted(), func(a, b message.Field) bool { return a.Name == b.Name }) {
		if i > 0 {
			out = append(out, ',')
		}
		out = appendValue(append(appendText(out, field.Name), ':'), field.Value)
	}
	return append(out, '}')
}

func appendText(out []byte, text string) []byte {
	quoted, _ := json.Marshal(Text(text)) // Any text can be written.
	return append(out, quoted...)
}

func appendValue(out []byte, value message.Value) []byte {
	switch value.Kind() {
	case message.KindVoid:
		return append(out, "null"...)
	case message.KindString, message.KindBytes:
		return appendText(out, value.String())
	case message.KindTable:
		table, _ := value.AsTable()
		return appendTable(out, table)
	case message.KindArray:
		items, _ := value.AsArray()
		out = append(out, '[')
		for i, item := range items {
			if i > 0 {
				out = append(out, ',')
			}
			out = appendValue(out, item)
		}
		return append(out, ']')
	case message.KindFloat32, message.KindFloat64, message.KindDecimal:
		return appendFloat(out, value.String())
	case message.KindTimestamp:
		if seconds, _ := value.AsTimestamp(); seconds > math.MaxInt64 {
			return appendFloat(out, value.String())
		}
	}
	return append(out, value.String()...)
}

// appendFloat writes a number that is not read back as an integer. JSON has no NaN or infinity.
func appendFloat(out []byte, number string) []byte {
	f, err := strconv.ParseFloat(number, 64)
	if err != nil || math.IsNaN(f) || math.IsInf(f, 0) {
		return appendText(out, number)
	}
	if number = strconv.FormatFloat(f, 'g', -1, 64); !strings.ContainsAny(number, ".e") {
		number += ".0"
	}
	return append(out, number...)
}

// UnmarshalJSON implements json.Unmarshaler. RabbitMQ writes some empty objects as [].
func (t *Table) UnmarshalJSON(data []byte) error {
	if tooDeepAt(data, message.MaxTableDepth) >= 0 {
		return fmt.Errorf("arguments are nested more than %d deep", message.MaxTableDepth)
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	value, err := readValue(decoder)
	if err != nil {
		return err
	}
	table, isTable := value.AsTable()
	if !isTable && value != message.Void() && value != message.Array() {
		return errors.New("arguments, limits and a policy's definition must be objects")
	}
	*t = Table(table)
	return nil
}

func readValue(decoder *json.Decoder) (message.Value, error) {
	token, err := decoder.Token()
	switch t := token.(type) {
	case bool:
		return message.Bool(t), nil
	case string:
		return message.String(unescape(t)), nil
	case json.Number:
		return readNumber(t)
	case json.Delim:
		if t == '[' {
			return readArray(decoder)
		}
		return readObject(decoder)
	}
	return message.Void(), err
}

func readNumber(number json.Number) (message.Value, error) {
	if n, err := number.Int64(); err == nil {
		return message.Int64(n), nil
	}
	if f, err := number.Float64(); err == nil && strings.ContainsAny(number.String(), ".eE") {
		return message.Float64(f), nil
	}
	return message.Void(), fmt.Errorf("the number %.40s does not fit in 64 bits", number)
}

func readArray(decoder *json.Decoder) (message.Value, error) {
	var items []message.Value
	for decoder.More() {
		item, err := readValue(decoder)
		if err != nil {
			return message.Void(), err
		}
		items = append(items, item)
	}
	_, err := decoder.Token()
	return message.Array(items...), err
}

func readObject(decoder *json.Decoder) (message.Value, error) {
	fields := map[string]message.Value{}
	for decoder.More() {
		token, err := decoder.Token()
		if err != nil {
			return message.Void(), err
		}
		name, _ := token.(string)
		if name = unescape(name); len(name) > maxFieldNameBytes {
			return message.Void(), fmt.Errorf("the key %.40q is longer than %d bytes", name, maxFieldNameBytes)
		}
		if fields[name], err = readValue(decoder); err != nil {
			return message.Void(), err
		}
	}
	var table message.Table
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		table = append(table, message.Field{Name: name, Value: fields[name]})
	}
	_, err := decoder.Token()
	return message.Nested(table), err
}
