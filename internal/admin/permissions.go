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
	keep := func(p *meta.Permission) bool { return fits(c.path.vhost, p.VHost) && fits(c.path.user, p.User) }
	return replyWithAll(c, meta.KindPermission, keep, definitions.PermissionOf)
}

func getPermission(c *call) error {
	return replyWith(c, permissionKey(c.path.vhost, c.path.user), definitions.PermissionOf)
}

func putPermission(c *call) error {
	entry, err := readObject[definitions.Permission](c, "configure", "write", "read")
	if err != nil {
		return err
	}
	permission := entry.Entity()
	permission.VHost, permission.User = c.path.vhost, c.path.user
	return c.response.answerPut(define(c, permission, nil))
}

func deletePermission(c *call) error { return undefine(c, permissionKey(c.path.vhost, c.path.user)) }

func (p path) namesTopicPermission(t *meta.TopicPermission) bool {
	return fits(p.vhost, t.VHost) && fits(p.user, t.User) && fits(p.name, t.Exchange)
}

// findTopicPermissions returns those that the path names.
func findTopicPermissions(c *call) (entries []definitions.TopicPermission) {
	for _, entity := range c.broker.Definitions.List(meta.KindTopicPermission) {
		if p := entity.(*meta.TopicPermission); c.path.namesTopicPermission(p) {
			entries = append(entries, definitions.TopicPermissionOf(p))
		}
	}
	return entries
}

func listTopicPermissions(c *call) error {
	return replyWithAll(c, meta.KindTopicPermission, c.path.namesTopicPermission, definitions.TopicPermissionOf)
}

func getTopicPermissions(c *call) error {
	c.showVersion((&meta.TopicPermission{VHost: c.path.vhost, User: c.path.user, Exchange: c.path.name}).Key())
	if entries := findTopicPermissions(c); len(entries) > 0 {
		return reply(c.response, http.StatusOK, entries)
	}
	return errNotFound
}

// putTopicPermission answers 201 only for a user's first in the vhost, as the path names them all.
func putTopicPermission(c *call) error {
	entry, err := readObject[definitions.TopicPermission](c, "exchange", "write", "read")
	if err != nil {
		return err
	}
	permission, first := entry.Entity(), len(findTopicPermissions(c)) == 0
	permission.VHost, permission.User = c.path.vhost, c.path.user
	_, err = define(c, permission, nil)
	return c.response.answerPut(first, err)
}

func deleteTopicPermissions(c *call) error {
	entries := findTopicPermissions(c)
	if len(entries) == 0 {
		return errNotFound
	}
	for _, entry := range entries {
		if _, err := c.broker.Definitions.Undefine(entry.Entity().Key()); err != nil {
			return err
		}
	}
	return c.response.noContent()
}
