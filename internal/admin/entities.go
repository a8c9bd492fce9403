package admin

import (
	"github.com/warrenmq/warren/internal/meta"
)

// replyWith answers with the entry of the entity that has a key.
func replyWith[E meta.Entity, T any](c *call, key meta.Key, entry func(E) T) error {
	entity, found := c.broker.Definitions.Lookup(key).(E)
	if c.broker.Definitions.AwaitApplied(); !found {
		return errNotFound
	}
	c.response.writer.Header().Set("ETag", versionOf(entity))
	return replyObject(c, entry(entity), "")
}

// replyFirst answers with the first of some rows, or 404.
func replyFirst[T any](c *call, rows []T, plain string) error {
	if len(rows) == 0 {
		return errNotFound
	}
	return replyObject(c, rows[0], plain)
}

// replyWithAll answers with the entries of the entities that keep accepts.
func replyWithAll[E meta.Entity, T any](c *call, kind meta.Kind, keep func(E) bool, entry func(E) T) error {
	if c.namesMissingVHost() || c.path.user != "" && c.broker.Definitions.Lookup(meta.UserKey(c.path.user)) == nil {
		return errNotFound
	}
	entries := []T{}
	for _, entity := range c.broker.Definitions.List(kind) {
		if keep(entity.(E)) {
			entries = append(entries, entry(entity.(E)))
		}
	}
	return replyList(c, entries, "")
}

// define stores an entity, after adjust, if there is one, has seen the one that it replaces.
func define(c *call, entity meta.Entity, adjust func(present meta.Entity)) (created bool, err error) {
	err = c.broker.Definitions.Update(entity.Key(), func(present meta.Entity) (meta.Entity, error) {
		if created = present == nil; !created && adjust != nil {
			adjust(present)
		}
		return entity, c.checkVersion(present)
	})
	return created, refusal(err)
}

func undefine(c *call, key meta.Key) error {
	if err := c.checkVersion(c.broker.Definitions.Lookup(key)); err != nil {
		return err
	}
	found, err := c.broker.Definitions.Undefine(key)
	if err != nil {
		return err
	}
	if !found {
		return errNotFound
	}
	return c.response.noContent()
}
