package migrate

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"

	"github.com/warrenmq/warren/internal/definitions"
	"github.com/warrenmq/warren/internal/message"
)

// sections are the lists in an export, each after those that it depends on.
var sections = []string{
	"vhosts", "users", "permissions", "topic_permissions", "global_parameters", "parameters", "policies", "queues", "exchanges", "bindings",
}

// entry is one definition. It is copied as it came, and its fields are only for judging it.
type entry struct {
	section string
	raw     json.RawMessage

	VHost, Name, User, Source, Destination definitions.Text
	Type, Component                        string
	DestinationType                        string `json:"destination_type"`
	PasswordHash                           string `json:"password_hash"`
	Durable                                bool
	AutoDelete                             bool `json:"auto_delete"`
	Arguments, Definition                  definitions.Table
	Value                                  json.RawMessage
}

// identity tells a queue or an exchange from all others.
type identity struct {
	section     string
	vhost, name definitions.Text
}

func (e *entry) identity() identity { return identity{e.section, e.VHost, e.Name} }

func (e *entry) String() string {
	var text string
	switch e.section {
	case "bindings":
		text = fmt.Sprintf("binding from '%s' to %s '%s'", e.Source, e.DestinationType, e.Destination)
	case "permissions", "topic_permissions":
		text = fmt.Sprintf("%s of '%s'", e.section, e.User)
	case "policies":
		text = fmt.Sprintf("policy '%s'", e.Name)
	default:
		text = fmt.Sprintf("%s '%s'", cmp.Or(e.Component, e.section[:len(e.section)-1]), e.Name)
	}
	if e.VHost != "" {
		text += fmt.Sprintf(" in vhost '%s'", e.VHost)
	}
	return text
}

func (e *entry) queueType() string {
	return cmp.Or(textOf(e.Arguments, "x-queue-type"), e.Type, "classic")
}

// policy is the definition of a policy or an operator policy, and else nil.
func (e *entry) policy() definitions.Table {
	var operator definitions.Policy
	if e.Component == "operator_policy" && json.Unmarshal(e.Value, &operator) == nil {
		return operator.Definition
	}
	return e.Definition
}

func valueOf(table definitions.Table, key string) message.Value {
	value, _ := message.Table(table).Get(key)
	return value
}

func textOf(table definitions.Table, key string) string {
	text, _ := valueOf(table, key).AsString()
	return text
}

func has(table definitions.Table, key string) bool {
	_, found := message.Table(table).Get(key)
	return found
}

func decode(export map[string]json.RawMessage) (entries []*entry, err error) {
	for _, section := range sections {
		var list []json.RawMessage
		if export[section] != nil && json.Unmarshal(export[section], &list) != nil {
			return nil, fmt.Errorf("the definitions' %s are not a list", section)
		}
		for i, raw := range list {
			e := &entry{section: section, raw: raw}
			if err = json.Unmarshal(raw, e); err != nil {
				return nil, fmt.Errorf("the definitions' %s[%d]: %w", section, i, err)
			}
			entries = append(entries, e)
		}
	}
	return entries, nil
}

// encode writes an entry a line, so that the line in a refusal tells which it was.
func encode(entries []*entry) (document []byte, byLine map[int]*entry) {
	out, byLine := bytes.NewBufferString("{"), make(map[int]*entry, len(entries))
	for i, e := range entries {
		switch {
		case i == 0:
			fmt.Fprintf(out, "%q:[\n", e.section)
		case e.section != entries[i-1].section:
			fmt.Fprintf(out, "],%q:[\n", e.section)
		default:
			out.WriteString(",\n")
		}
		_ = json.Compact(out, e.raw) // It has been decoded once.
		byLine[i+2] = e
	}
	if len(entries) > 0 {
		out.WriteByte(']')
	}
	return append(out.Bytes(), '}'), byLine
}
