package definitions

import (
	"cmp"
	"maps"
	"regexp"
	"slices"

	"github.com/warrenmq/warren/internal/auth"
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
	"users":             {false, []string{"name"}, entries(userWithGrants{}, addUser)},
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
	entity := v.Entity()
	if v.protection() == nil {
		r.protectionUnsaid = append(r.protectionUnsaid, entity)
	}
	if err := r.add(entity, nil); err != nil || len(v.Limits) == 0 {
		return err
	}
	return r.add(LimitsEntity(string(v.Name), v.Limits), nil)
}

// userWithGrants has the fields that RabbitMQ reads, but no longer writes.
type userWithGrants struct {
	User
	Administrator bool `json:"administrator"`
	// Permissions are by virtual host.
	Permissions map[Text]Permission `json:"permissions"`
}

func addUser(r *reader, u userWithGrants) error {
	if u.Tags == nil && u.Administrator {
		u.Tags = Tags{"administrator"}
	}
	if u.HashingAlgorithm == "" && u.PasswordHash != "" && beforeSHA256.MatchString(r.version) {
		u.HashingAlgorithm = auth.MD5Hashing
	}
	entity, err := u.Entity()
	if err = r.add(entity, err); err != nil {
		return err
	}
	if !auth.HashIsUsable(entity) {
		r.warn("user %.255q cannot log in by password: its hash has the wrong length for its hashing_algorithm", entity.Name)
	}
	for _, vhost := range slices.Sorted(maps.Keys(u.Permissions)) {
		permission := u.Permissions[vhost]
		permission.VHost, permission.User = vhost, u.Name
		if err = addPermission(r, permission); err != nil {
			return err
		}
	}
	return nil
}

// beforeSHA256 matches the versions of RabbitMQ whose exports name no algorithm, as they had only MD5.
var beforeSHA256 = regexp.MustCompile(`^3\.[0-5]\.`)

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
	if b.Source == "" && b.DestinationType == "queue" && b.RoutingKey == b.Destination {
		return nil // Every queue has this binding.
	}
	if b.Source == "" || b.DestinationType == "exchange" && b.Destination == "" {
		r.warn("the binding with key %.255q is skipped: the default exchange routes by queues' names alone", string(b.RoutingKey))
		return nil
	}
	b.VHost = cmp.Or(r.only, b.VHost)
	return r.add(b.entity())
}
