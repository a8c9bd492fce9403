package definitions

import (
	"cmp"
	"errors"

	"github.com/warrenmq/warren/internal/auth"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/meta"
)

// Metadata describes a virtual host.
type Metadata struct {
	Description      string `json:"description"`
	Tags             Tags   `json:"tags"`
	DefaultQueueType string `json:"default_queue_type,omitempty"`
	// Protected is nil to leave a virtual host's protection from deletion as it is.
	Protected *bool `json:"protected_from_deletion,omitempty"`
}

// VHost is a virtual host. RabbitMQ's versions put its metadata beside its name, in a field of its own, or both.
type VHost struct {
	Name Text `json:"name"`
	Metadata
	Nested Metadata `json:"metadata"`
}

// VHostOf returns a virtual host's entry.
func VHostOf(v *meta.VHost) VHost {
	metadata := Metadata{Description: v.Description, Tags: v.Tags, DefaultQueueType: v.DefaultQueueType}
	if v.Protected {
		metadata.Protected = new(true)
	}
	return VHost{Text(v.Name), metadata, metadata}
}

// Entity converts the entry.
func (v VHost) Entity() *meta.VHost {
	entity := &meta.VHost{
		Name: string(v.Name), Description: cmp.Or(v.Description, v.Nested.Description), Tags: v.Tags,
		DefaultQueueType: cmp.Or(knownType(v.DefaultQueueType), knownType(v.Nested.DefaultQueueType)),
	}
	if protected := v.protection(); protected != nil {
		entity.Protected = *protected
	}
	if len(entity.Tags) == 0 {
		entity.Tags = v.Nested.Tags
	}
	return entity
}

func (v VHost) protection() *bool { return cmp.Or(v.Nested.Protected, v.Protected) }

// knownType drops the word that RabbitMQ 3.13 writes for no queue type.
func knownType(queueType string) string {
	if queueType == "undefined" {
		return ""
	}
	return queueType
}

// User is a login. With neither a password nor a hash, it cannot log in by password.
type User struct {
	Name             Text   `json:"name"`
	Password         Text   `json:"password,omitempty"`
	PasswordHash     string `json:"password_hash"`
	HashingAlgorithm string `json:"hashing_algorithm"`
	Tags             Tags   `json:"tags"`
	Limits           Table  `json:"limits"`
}

// UserOf returns a user's entry.
func UserOf(u *meta.User) User {
	return User{
		Name: Text(u.Name), PasswordHash: u.PasswordHash, Tags: u.Tags, Limits: Table(u.Limits),
		HashingAlgorithm: cmp.Or(u.HashingAlgorithm, auth.DefaultHashing),
	}
}

// Entity converts the entry, and hashes a plain password.
func (u User) Entity() (*meta.User, error) {
	entity := &meta.User{
		Name: string(u.Name), PasswordHash: u.PasswordHash, Tags: u.Tags, Limits: message.Table(u.Limits),
		HashingAlgorithm: cmp.Or(u.HashingAlgorithm, auth.DefaultHashing),
	}
	if u.Password == "" {
		return entity, nil
	}
	if u.PasswordHash != "" {
		return nil, errors.New("both_password_and_password_hash_are_provided")
	}
	var err error
	entity.PasswordHash, err = auth.HashPassword(entity.HashingAlgorithm, string(u.Password))
	return entity, err
}

// Permission gives a user a virtual host.
type Permission struct {
	User      Text `json:"user"`
	VHost     Text `json:"vhost"`
	Configure Text `json:"configure"`
	Write     Text `json:"write"`
	Read      Text `json:"read"`
}

// PermissionOf returns a permission's entry.
func PermissionOf(p *meta.Permission) Permission {
	return Permission{Text(p.User), Text(p.VHost), Text(p.Configure), Text(p.Write), Text(p.Read)}
}

// Entity converts the entry.
func (p Permission) Entity() *meta.Permission {
	return &meta.Permission{VHost: string(p.VHost), User: string(p.User), Configure: string(p.Configure), Write: string(p.Write), Read: string(p.Read)}
}

// TopicPermission limits a user's routing keys on a topic exchange.
type TopicPermission struct {
	User     Text `json:"user"`
	VHost    Text `json:"vhost"`
	Exchange Text `json:"exchange"`
	Write    Text `json:"write"`
	Read     Text `json:"read"`
}

// TopicPermissionOf returns a topic permission's entry.
func TopicPermissionOf(p *meta.TopicPermission) TopicPermission {
	return TopicPermission{Text(p.User), Text(p.VHost), Text(p.Exchange), Text(p.Write), Text(p.Read)}
}

// Entity converts the entry.
func (p TopicPermission) Entity() *meta.TopicPermission {
	return &meta.TopicPermission{VHost: string(p.VHost), User: string(p.User), Exchange: string(p.Exchange), Write: string(p.Write), Read: string(p.Read)}
}
