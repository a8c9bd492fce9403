package definitions

import (
	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/meta"
)

// formatVersion is the RabbitMQ whose format an export has. Importers choose their defaults by it.
const formatVersion = "4.2.0"

// File is an export, ready for encoding/json. One virtual host's leaves out the sections that are nil.
type File struct {
	RabbitVersion   string `json:"rabbit_version"`
	RabbitMQVersion string `json:"rabbitmq_version"`
	ProductName     string `json:"product_name"`
	ProductVersion  string `json:"product_version"`
	Format          string `json:"rabbitmq_definition_format"`
	OriginalVHost   Text   `json:"original_vhost_name,omitempty"`
	// Metadata describes the original virtual host. It is not imported.
	Metadata *Metadata `json:"metadata,omitempty"`

	Users            []User            `json:"users,omitzero"`
	VHosts           []VHost           `json:"vhosts,omitzero"`
	Permissions      []Permission      `json:"permissions,omitzero"`
	TopicPermissions []TopicPermission `json:"topic_permissions,omitzero"`
	GlobalParameters []Parameter       `json:"global_parameters,omitzero"`
	Parameters       []Parameter       `json:"parameters"`
	Policies         []Policy          `json:"policies"`
	Queues           []queue           `json:"queues"`
	Exchanges        []exchange        `json:"exchanges"`
	Bindings         []binding         `json:"bindings"`
}

// Export returns the definitions at one moment: all of them, or with a vhost,
// those in it. Exclusive queues, what has a reserved name, and bindings to such queues are left out.
func Export(b *broker.Broker, vhost, productVersion string) *File {
	f := &File{
		RabbitVersion: formatVersion, RabbitMQVersion: formatVersion, ProductName: "Warren", ProductVersion: productVersion,
		Format: "single_virtual_host", OriginalVHost: Text(vhost),
		Parameters: []Parameter{}, Policies: []Policy{}, Queues: []queue{}, Exchanges: []exchange{}, Bindings: []binding{},
	}
	if vhost == "" {
		f.Format, f.Users, f.VHosts, f.GlobalParameters = "cluster", []User{}, []VHost{}, []Parameter{}
		f.Permissions, f.TopicPermissions = []Permission{}, []TopicPermission{}
	}
	omitted := map[meta.Key]bool{}
	for _, entity := range b.Definitions.List(meta.KindVHost, meta.KindUser, meta.KindPermission, meta.KindTopicPermission,
		meta.KindParameter, meta.KindExchange, meta.KindQueue, meta.KindBinding) {
		switch key := entity.Key(); {
		case vhost == "":
			f.addAccess(entity)
			f.addContents(entity, Text(key.VHost), omitted)
		case key.VHost == vhost:
			f.addContents(entity, "", omitted)
		case key == meta.VHostKey(vhost):
			f.Metadata = new(VHostOf(entity.(*meta.VHost)).Metadata)
		}
	}
	return f
}

func (f *File) addAccess(entity meta.Entity) {
	switch e := entity.(type) {
	case *meta.VHost:
		f.VHosts = append(f.VHosts, VHostOf(e))
	case *meta.User:
		f.Users = append(f.Users, UserOf(e))
	case *meta.Permission:
		f.Permissions = append(f.Permissions, PermissionOf(e))
	case *meta.TopicPermission:
		f.TopicPermissions = append(f.TopicPermissions, TopicPermissionOf(e))
	}
}

// addContents writes an entity under the given vhost, and notes the queues that it omits.
func (f *File) addContents(entity meta.Entity, vhost Text, omitted map[meta.Key]bool) {
	switch e := entity.(type) {
	case *meta.Parameter:
		f.addParameter(&meta.Parameter{VHost: string(vhost), Component: e.Component, Name: e.Name, JSON: e.JSON, User: e.User})
	case *meta.Exchange:
		if entry := exchangeOf(e); !reserved(e.Name) {
			entry.VHost = vhost
			f.Exchanges = append(f.Exchanges, entry)
		}
	case *meta.Queue:
		if e.Owner != "" || reserved(e.Name) {
			omitted[e.Key()] = true
			return
		}
		entry := queueOf(e)
		entry.VHost = vhost
		f.Queues = append(f.Queues, entry)
	case *meta.Binding:
		if entry := bindingOf(e); !omitted[e.Parents()[1]] {
			entry.VHost = vhost
			f.Bindings = append(f.Bindings, entry)
		}
	}
}

func (f *File) addParameter(p *meta.Parameter) {
	switch p.Component {
	case "":
		if !IsInternal(p.Name) { // RabbitMQ would take it in place of its own.
			f.GlobalParameters = append(f.GlobalParameters, ParameterOf(p))
		}
	case meta.PolicyComponent:
		f.Policies = append(f.Policies, PolicyOf(p))
	default:
		f.Parameters = append(f.Parameters, ParameterOf(p))
	}
}
