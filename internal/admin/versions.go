package admin

import (
	"crypto/sha256"
	"fmt"
	"net/http"

	"github.com/warrenmq/warren/internal/definitions"
	"github.com/warrenmq/warren/internal/meta"
)

// This file has HTTP's conditional requests, by which a change hits only the object that its sender has seen.

// versionOf is an entity's ETag. A queue that is deleted and declared again has another.
func versionOf(entity meta.Entity) string {
	if p, isParameter := entity.(*meta.Parameter); isParameter && definitions.IsLink(p.Component) {
		// A hash of a password could be used to guess it.
		redacted := *p
		redacted.JSON = string(redactedParameter(p).Value)
		entity = &redacted
	}
	sum := sha256.Sum256(meta.Encode(entity))
	return fmt.Sprintf(`"%x"`, sum[:12])
}

// showVersion gives the answer the ETag of the entity with a key, if there is one. It comes before the entity
// is read for the body, so that a change in between fails the next condition and does not pass it.
func (c *call) showVersion(key meta.Key) {
	if entity := c.broker.Definitions.Lookup(key); entity != nil {
		c.response.writer.Header().Set("ETag", versionOf(entity))
	}
}

// checkVersion applies the request's If-Match and If-None-Match to an entity, which is nil if there is none.
func (c *call) checkVersion(present meta.Entity) error {
	var reason string
	switch wanted := c.request.Header.Get("If-Match"); {
	case present != nil && c.request.Header.Get("If-None-Match") == "*":
		reason = "That name is taken. Nothing was changed."
	case wanted == "":
		return nil
	case present == nil:
		reason = "It has been deleted since it was read. Nothing was changed."
	case wanted != "*" && wanted != versionOf(present):
		reason = "It has been changed or replaced since it was read. Nothing was changed."
	default:
		return nil
	}
	return &Error{http.StatusPreconditionFailed, "precondition_failed", reason}
}
