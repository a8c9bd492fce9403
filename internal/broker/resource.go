package broker

import (
	"cmp"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"strings"

	"github.com/warrenmq/warren/internal/meta"
	"github.com/warrenmq/warren/internal/queue"
)

const (
	// maxNameBytes bounds a name or a routing key.
	maxNameBytes = 255
	// reservedPrefix starts the names that only the broker gives.
	reservedPrefix = "amq."
)

// resource names a queue or an exchange, as refusals do.
type resource struct{ kind, vhost, name string }

func queueNamed(vhost, name string) resource    { return resource{"queue", vhost, name} }
func exchangeNamed(vhost, name string) resource { return resource{"exchange", vhost, name} }

func (r resource) String() string {
	return fmt.Sprintf("%s '%s' in vhost '%s'", r.kind, r.name, r.vhost)
}

func (r resource) isReserved() bool { return strings.HasPrefix(r.name, reservedPrefix) }

func (r resource) checkUnreserved() error {
	if r.isReserved() {
		return Errorf(AccessDenied, "%s name '%s' contains reserved prefix 'amq.*'", r.kind, r.name)
	}
	return nil
}

func (r resource) notFound() error { return Errorf(NotFound, "no %s", r) }

func (r resource) locked() error {
	return Errorf(Locked, "cannot obtain exclusive access to locked %s. It could be originally declared on another "+
		"connection or the exclusive property value does not match that of the original declaration.", r)
}

// explain turns an error from a queue, the disk or the cluster into a refusal. One that is a refusal already stays as it is.
func (r resource) explain(err error) error {
	if _, isRefusal := errors.AsType[*Error](err); isRefusal || err == nil {
		return err
	}
	switch {
	case errors.Is(err, queue.ErrDeleted):
		return r.notFound()
	case errors.Is(err, queue.ErrInUse), errors.Is(err, queue.ErrNotEmpty), errors.Is(err, queue.ErrTooManyReaders):
		return Errorf(Invalid, "%s %v", r, err)
	case errors.Is(err, queue.ErrExclusive):
		return Errorf(AccessDenied, "%s %v", r, err)
	case errors.Is(err, ErrNoMajority):
		return Errorf(Unavailable, "%v (%s)", err, r)
	case errors.Is(err, queue.ErrClosed):
		return ErrStopping
	}
	return Errorf(Unavailable, "%s is unavailable: %v", r, err)
}

var lineBreaks = strings.NewReplacer("\r", "", "\n", "")

// cleanName strips line breaks from a queue's or an exchange's name, as RabbitMQ does.
func cleanName(name string) string { return lineBreaks.Replace(name) }

// GenerateName returns a unique name with a prefix, in RabbitMQ's style.
func GenerateName(prefix string) string {
	var random [16]byte
	_, _ = rand.Read(random[:]) // It never fails.
	return prefix + base64.RawURLEncoding.EncodeToString(random[:])
}

// Describe names an entity for a person.
func Describe(key meta.Key) string {
	what := kindNames[key.Kind]
	if key.Kind == meta.KindParameter {
		what = cmp.Or(key.Detail, "global parameter")
	}
	if key.VHost == "" {
		return fmt.Sprintf("%s '%s'", what, key.Name)
	}
	return fmt.Sprintf("%s '%s' in vhost '%s'", what, key.Name, key.VHost)
}

var kindNames = map[meta.Kind]string{
	meta.KindVHost:           "vhost",
	meta.KindUser:            "user",
	meta.KindPermission:      "permission of user",
	meta.KindTopicPermission: "topic permission of user",
	meta.KindExchange:        "exchange",
	meta.KindQueue:           "queue",
	meta.KindBinding:         "binding from exchange",
	meta.KindTombstone:       "deleted log",
	meta.KindNode:            "node",
	meta.KindDeparted:        "removed node",
	meta.KindProgress:        "progress",
	meta.KindPlacement:       "placement",
	meta.KindProposal:        "latest change by node",
	meta.KindFeatureLevel:    "feature level",
	meta.KindInheritedTTL:    "inherited time to live of queue",
}
