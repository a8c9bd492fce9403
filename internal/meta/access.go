package meta

import "github.com/warrenmq/warren/internal/message"

// VHostKey is a virtual host's key.
func VHostKey(name string) Key { return Key{Kind: KindVHost, Name: name} }

// UserKey is a user's key.
func UserKey(name string) Key { return Key{Kind: KindUser, Name: name} }

// VHost is a virtual host.
type VHost struct {
	Name, Description, DefaultQueueType string
	Tags                                []string
	// Protected says that it may not be deleted.
	Protected bool
}

// Key implements Entity.
func (v *VHost) Key() Key { return VHostKey(v.Name) }

// Parents implements Entity.
func (*VHost) Parents() []Key { return nil }

func (v *VHost) fields(c *codec) {
	c.text(&v.Name, &v.Description, &v.DefaultQueueType)
	c.list(&v.Tags)
	c.flags(&v.Protected)
}

// User is a login.
type User struct {
	Name string
	// PasswordHash is RabbitMQ's: base64 of a salt and a digest. Empty means no password.
	PasswordHash, HashingAlgorithm string
	Tags                           []string
	// Limits may hold the integers max-connections and max-channels.
	Limits message.Table
}

// Key implements Entity.
func (u *User) Key() Key { return UserKey(u.Name) }

// Parents implements Entity.
func (*User) Parents() []Key { return nil }

func (u *User) fields(c *codec) {
	c.text(&u.Name, &u.PasswordHash, &u.HashingAlgorithm)
	c.list(&u.Tags)
	c.table(&u.Limits)
}

// Permission gives a user a virtual host, with a pattern for each kind of access.
type Permission struct{ VHost, User, Configure, Write, Read string }

// Key implements Entity.
func (p *Permission) Key() Key { return Key{Kind: KindPermission, VHost: p.VHost, Name: p.User} }

// Parents implements Entity.
func (p *Permission) Parents() []Key { return []Key{VHostKey(p.VHost), UserKey(p.User)} }

func (p *Permission) fields(c *codec) { c.text(&p.VHost, &p.User, &p.Configure, &p.Write, &p.Read) }

// TopicPermission limits the routing keys that a user may use on a topic exchange.
type TopicPermission struct{ VHost, User, Exchange, Write, Read string }

// Key implements Entity.
func (p *TopicPermission) Key() Key { return Key{KindTopicPermission, p.VHost, p.User, p.Exchange} }

// Parents implements Entity.
func (p *TopicPermission) Parents() []Key { return []Key{VHostKey(p.VHost), UserKey(p.User)} }

func (p *TopicPermission) fields(c *codec) { c.text(&p.VHost, &p.User, &p.Exchange, &p.Write, &p.Read) }
