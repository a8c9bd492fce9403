package definitions

import (
	"cmp"

	"github.com/warrenmq/warren/internal/meta"
)

// section is one of the lists in a file.
type section struct {
	// perVHost says that one virtual host's definitions have it too.
	perVHost bool
	required []string
	add      func(r *reader, entry []byte) error
}

var sections = map[string]section{
	"vhosts":            {false, []string{"name"}, entries(vhostWithLimits{}, addVHost)},
	"users":             {false, []string{"name"}, entries(User{}, addUser)},
	"permissions":       {false, []string{"user", "configure", "write", "read"}, entries(Permission{}, addPermission)},
	"topic_permissions": {false, []string{"user", "exchange", "write", "read"}, entries(TopicPermission{}, addTopicPermission)},
	"global_parameters": {false, []string{"name", "value"}, entries(Parameter{}, addGlobalParameter)},
	"parameters":        {true, []string{"component", "name", "value"}, entries(Parameter{}, addParameter)},
	"policies":          {true, []string{"name", "pattern", "definition"}, entries(Policy{}, addPolicy)},
	"queues":            {true, []string{"name"}, entries(queue{Durable: true}, addQueue)},
	"exchanges":         {true, []string{"name", "type"}, entries(exchange{Durable: true}, addExchange)},
	"bindings":          {true, []string{"source", "destination", "destination_type"}, entries(binding{}, addBinding)},
}

// entries decodes each entry over a copy of the defaults.
func entries[T any](defaults T, add func(*reader, T) error) func(*reader, []byte) error {
	return func(r *reader, data []byte) error {
		entry := defaults
		if err := unmarshal(data, &entry); err != nil {
			return err
		}
		return add(r, entry)
	}
}

// vhostWithLimits is how rabbitmqctl exports a virtual host.
type vhostWithLimits struct {
	VHost
	Limits Table `json:"limits"`
}

func addVHost(r *reader, v vhostWithLimits) error {
	if err := r.add(v.Entity(), nil); err != nil || len(v.Limits) == 0 {
		return err
	}
	return r.add(LimitsEntity(string(v.Name), v.Limits), nil)
}

func addUser(r *reader, u User) error { return r.add(u.Entity()) }

func addPermission(r *reader, p Permission) error { return r.add(p.Entity(), nil) }

func addTopicPermission(r *reader, p TopicPermission) error { return r.add(p.Entity(), nil) }

func addGlobalParameter(r *reader, p Parameter) error { return r.add(p.GlobalEntity()) }

func addParameter(r *reader, p Parameter) error {
	p.VHost = cmp.Or(r.only, p.VHost)
	return r.add(p.Entity())
}

func addPolicy(r *reader, p Policy) error {
	p.VHost = cmp.Or(r.only, p.VHost)
	return r.add(p.Entity(meta.PolicyComponent), nil)
}

func addQueue(r *reader, q queue) error {
	if reserved(string(q.Name)) {
		r.warn("queue %.255q is skipped: its name is reserved", string(q.Name))
		return nil
	}
	q.VHost = cmp.Or(r.only, q.VHost)
	return r.add(q.entity(), nil)
}

func addExchange(r *reader, x exchange) error {
	if x.Name == "" || reserved(string(x.Name)) {
		r.warn("exchange %.255q is skipped: its name is reserved", string(x.Name))
		return nil
	}
	x.VHost = cmp.Or(r.only, x.VHost)
	return r.add(x.entity(), nil)
}

func addBinding(r *reader, b binding) error {
	if b.DestinationType == "queue" && reserved(string(b.Destination)) {
		r.warn("the binding to queue %.255q is skipped: its name is reserved", string(b.Destination))
		return nil
	}
	b.VHost = cmp.Or(r.only, b.VHost)
	return r.add(b.entity())
}
