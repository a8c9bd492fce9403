package admin

import (
	"net/http"

	"github.com/warrenmq/warren/internal/definitions"
	"github.com/warrenmq/warren/internal/meta"
)

func permissionKey(vhost, user string) meta.Key {
	return (&meta.Permission{VHost: vhost, User: user}).Key()
}

func listPermissions(c *call) error {
	keep := func(p *meta.Permission) bool { return fits(c.vhost, p.VHost) && fits(c.user, p.User) }
	return replyWithAll(c, meta.KindPermission, keep, definitions.PermissionOf)
}

func getPermission(c *call) error {
	return replyWith(c, permissionKey(c.vhost, c.user), definitions.PermissionOf)
}

func putPermission(c *call) error {
	entry, err := readObject[definitions.Permission](c, "configure", "write", "read")
	if err != nil {
		return err
	}
	permission := entry.Entity()
	permission.VHost, permission.User = c.vhost, c.user
	return c.answerPut(c.define(permission, nil))
}

func deletePermission(c *call) error { return c.remove(permissionKey(c.vhost, c.user)) }

func (c *call) namesTopicPermission(p *meta.TopicPermission) bool {
	return fits(c.vhost, p.VHost) && fits(c.user, p.User) && fits(c.name, p.Exchange)
}

// topicPermissions returns those that the path names.
func (c *call) topicPermissions() (entries []definitions.TopicPermission) {
	for _, entity := range c.broker.Definitions.List(meta.KindTopicPermission) {
		if p := entity.(*meta.TopicPermission); c.namesTopicPermission(p) {
			entries = append(entries, definitions.TopicPermissionOf(p))
		}
	}
	return entries
}

func listTopicPermissions(c *call) error {
	return replyWithAll(c, meta.KindTopicPermission, c.namesTopicPermission, definitions.TopicPermissionOf)
}

func getTopicPermissions(c *call) error {
	if entries := c.topicPermissions(); len(entries) > 0 {
		return reply(c, http.StatusOK, entries)
	}
	return errNotFound
}

// putTopicPermission answers 201 only for a user's first in the vhost, as the path names them all.
func putTopicPermission(c *call) error {
	entry, err := readObject[definitions.TopicPermission](c, "exchange", "write", "read")
	if err != nil {
		return err
	}
	permission, first := entry.Entity(), len(c.topicPermissions()) == 0
	permission.VHost, permission.User = c.vhost, c.user
	return c.answerPut(first, refusal(c.broker.Definitions.Define(permission)))
}

func deleteTopicPermissions(c *call) error {
	entries := c.topicPermissions()
	if len(entries) == 0 {
		return errNotFound
	}
	for _, entry := range entries {
		if _, err := c.broker.Definitions.Undefine(entry.Entity().Key()); err != nil {
			return err
		}
	}
	return c.noContent()
}
