package broker

import (
	"encoding/json"
	"maps"
	"slices"

	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/meta"
	"github.com/warrenmq/warren/internal/policy"
	"github.com/warrenmq/warren/internal/stats"
)

type event struct {
	key     string
	headers message.Table
}

// eventsOf describes a change. It leaves out passwords, and the values of parameters, which may have some.
func eventsOf(before, after meta.Entity) []event {
	entity, verb := after, "created"
	if after == nil {
		entity, verb = before, "deleted"
	}
	switch e := entity.(type) {
	case *meta.Queue:
		headers := message.Texts("vhost", e.VHost, "name", e.Name, "type", stats.TypeNamed(e.Type).Module())
		return []event{{"queue." + verb, withFlags(headers, e.Durable, e.AutoDelete, e.Arguments).With("exclusive", message.Bool(e.Owner != ""))}}
	case *meta.Exchange:
		headers := message.Texts("vhost", e.VHost, "name", e.Name, "type", e.Type)
		return []event{{"exchange." + verb, withFlags(headers, e.Durable, e.AutoDelete, e.Arguments).With("internal", message.Bool(e.Internal))}}
	case *meta.Binding:
		source, destination := endsOf(e)
		headers := message.Texts("vhost", e.VHost, "source_kind", source.kind, "source_name", source.name,
			"destination_kind", destination.kind, "destination_name", destination.name, "routing_key", e.RoutingKey)
		return []event{{"binding." + verb, headers.With("arguments", message.Nested(e.Arguments))}}
	case *meta.VHost:
		if before != nil && after != nil {
			verb = "updated"
		}
		return []event{{"vhost." + verb, message.Texts("name", e.Name, "description", e.Description).With("tags", message.Strings(e.Tags))}}
	case *meta.Permission:
		return []event{{"permission." + verb, message.Texts("vhost", e.VHost, "user", e.User, "configure", e.Configure, "write", e.Write, "read", e.Read)}}
	case *meta.TopicPermission:
		return []event{{"topic.permission." + verb, message.Texts("vhost", e.VHost, "user", e.User, "exchange", e.Exchange, "write", e.Write, "read", e.Read)}}
	case *meta.User:
		if after == nil {
			return []event{{"user.deleted", message.Texts("name", e.Name)}}
		}
		earlier, _ := before.(*meta.User)
		return userEvents(earlier, e)
	case *meta.Parameter:
		return []event{parameterEvent(e, after != nil)}
	}
	return nil
}

func withFlags(headers message.Table, durable, autoDelete bool, arguments message.Table) message.Table {
	return headers.With("durable", message.Bool(durable)).With("auto_delete", message.Bool(autoDelete)).With("arguments", message.Nested(arguments))
}

func userEvents(before, after *meta.User) (events []event) {
	add := func(key string, more ...message.Field) {
		events = append(events, event{key, append(message.Texts("name", after.Name), more...)})
	}
	switch {
	case before == nil:
		add("user.created")
	case before.PasswordHash == after.PasswordHash:
	case after.PasswordHash == "":
		add("user.password.cleared")
	default:
		add("user.password.changed")
	}
	if before == nil || !slices.Equal(before.Tags, after.Tags) {
		add("user.tags.set", message.Field{Name: "tags", Value: message.Strings(after.Tags)})
	}
	return events
}

func parameterEvent(p *meta.Parameter, isSet bool) event {
	verb, headers := "cleared", message.Texts("vhost", p.VHost, "name", p.Name)
	if isSet {
		verb = "set"
	}
	switch {
	case policy.Is(p):
		return event{"policy." + verb, append(headers, tableOf([]byte(p.JSON))...)}
	case p.Component == meta.VHostLimitsComponent:
		return event{"vhost.limits." + verb, append(headers, tableOf([]byte(p.JSON))...)}
	}
	return event{"parameter." + verb, headers.With("component", message.String(p.Component))}
}

// tableOf converts a stored JSON object. What is neither an object, a string nor a whole number stays as its text.
func tableOf(object json.RawMessage) (table message.Table) {
	var members map[string]json.RawMessage
	_ = json.Unmarshal(object, &members) // It was checked when it was defined.
	for _, name := range slices.Sorted(maps.Keys(members)) {
		raw, value := members[name], message.String(string(members[name]))
		if text := ""; json.Unmarshal(raw, &text) == nil {
			value = message.String(text)
		} else if number := int64(0); json.Unmarshal(raw, &number) == nil {
			value = message.Int64(number)
		} else if raw[0] == '{' {
			value = message.Nested(tableOf(raw))
		}
		table = table.With(name, value)
	}
	return table
}
