package link

import (
	"context"
	"errors"
	"time"

	"github.com/warrenmq/warren/internal/auth"
	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/meta"
	"github.com/warrenmq/warren/internal/stats"
)

var errStopped = errors.New("it was restored from a backup, and is stopped until it is restarted or set anew")

// spec is one link that should run somewhere in the cluster.
type spec struct {
	stats.LinkID
	// Details are shown in its status.
	Details map[string]string
	// definedBy is its shovel's or its upstream's parameter.
	definedBy meta.Key
	// The link restarts when its fingerprint, its owner or its fault changes.
	fingerprint string
	owner       owner
	// fault is why it may not run, as when the allowed hosts have changed since it was set.
	fault error
	// reconnectDelay is the longest pause between attempts. If it is negative, there is only one.
	reconnectDelay time.Duration
	// run is one attempt. If it returns nil before ctx ends, the link is done for good.
	run func(ctx context.Context, a *attempt) error
	// buffer is nil for a link from a queue.
	buffer *buffer
}

// owner is whose rights a link has.
type owner struct {
	// user is empty for the operator, whose links come from the configuration or from definitions.
	user string
	// administrator lets the link log in as a client on this machine would.
	administrator bool
}

func ownerOf(b *broker.Broker, user string) owner { return owner{user, isAdministrator(b, user)} }

// isAdministrator reports whether a link's user has that tag now. The empty name is the operator's, who counts as one.
func isAdministrator(b *broker.Broker, user string) bool {
	return user == "" || b.Users.Principal(user).HasTag(auth.AdministratorTag)
}

func (s *spec) sameAs(other *spec) bool {
	return s.fingerprint == other.fingerprint && s.owner == other.owner && textOf(s.fault) == textOf(other.fault)
}

func textOf(err error) string {
	if err == nil {
		return ""
	}
	return err.Error()
}

// abandonsBuffer reports whether a link leaves its buffer behind, given what replaces it, which may be nil.
func (s *spec) abandonsBuffer(next *spec) bool {
	switch {
	case s.buffer == nil || s.buffer.outlivesLink || s.fault != nil:
		return false
	case next == nil:
		return true
	}
	return next.fault == nil && (next.buffer == nil || next.buffer.id != s.buffer.id)
}

// unnamedVHost is where a bare amqp:// leads. RabbitMQ's shovels take / wherever they are defined.
func (s *spec) unnamedVHost() string {
	if s.Kind == stats.Shovel {
		return "/"
	}
	return s.VHost
}
