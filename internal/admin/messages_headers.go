package admin

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/warrenmq/warren/internal/definitions"
	"github.com/warrenmq/warren/internal/message"
)

// HeaderTypes has what JSON cannot say of a header: its AMQP type, by RabbitMQ's name for that.
type HeaderTypes map[definitions.Text]string

func (p *Properties) headerTypes() HeaderTypes {
	if p.Headers == nil {
		return nil
	}
	types := HeaderTypes{}
	for _, header := range slices.Backward(*p.Headers) { // The first of a name counts.
		types[definitions.Text(header.Name)] = header.Value.TypeName()
	}
	return types
}

// giveTypes converts the headers that are named, and refuses a value that its type cannot hold.
func (p *Properties) giveTypes(types HeaderTypes) error {
	if p.Headers == nil {
		return nil
	}
	for i, header := range *p.Headers {
		name, named := types[definitions.Text(header.Name)]
		if !named {
			continue
		}
		converted, fits := header.Value.As(name)
		if !fits {
			return badRequest(fmt.Sprintf("header %.40q cannot hold %.40q as type %.40q", header.Name, header.Value, name))
		}
		(*p.Headers)[i].Value = converted
	}
	return nil
}

// keepUnedited gives headers that have been through JSON the order and the types that they had.
func (p *Properties) keepUnedited(original Properties) {
	if p.Headers != nil && original.Headers != nil {
		p.Headers = new(definitions.Table(mergeTable(message.Table(*original.Headers), message.Table(*p.Headers))))
	}
}

func mergeTable(original, edited message.Table) (merged message.Table) {
	for _, field := range original {
		if value, stays := edited.Get(field.Name); stays {
			merged = append(merged, message.Field{Name: field.Name, Value: mergeValue(field.Value, value)})
		}
	}
	for _, field := range edited {
		if _, was := original.Get(field.Name); !was {
			merged = append(merged, field)
		}
	}
	return merged
}

func mergeValue(original, edited message.Value) message.Value {
	if bytes.Equal(jsonOf(original), jsonOf(edited)) {
		return original
	}
	before, wasTable := original.AsTable()
	if after, isTable := edited.AsTable(); wasTable && isTable {
		return message.Nested(mergeTable(before, after))
	}
	earlier, _ := original.AsArray()
	if items, isArray := edited.AsArray(); isArray {
		for i := range min(len(items), len(earlier)) {
			items[i] = mergeValue(earlier[i], items[i])
		}
		return message.Array(items...)
	}
	if converted, fits := edited.As(original.TypeName()); fits {
		return converted
	}
	return edited
}

func jsonOf(value message.Value) []byte {
	encoded, _ := json.Marshal(definitions.Table{{Value: value}}) // Any table can be written.
	return encoded
}
