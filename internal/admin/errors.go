package admin

import (
	"errors"
	"fmt"
	"net/http"

	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/cluster"
	"github.com/warrenmq/warren/internal/meta"
)

// Error is a request's failure, with RabbitMQ's body.
type Error struct {
	Status int    `json:"-"`
	Code   string `json:"error"`
	Reason string `json:"reason"`
}

func (e *Error) Error() string { return fmt.Sprintf("%s (HTTP %d)", e.Reason, e.Status) }

var (
	errNotFound      = &Error{http.StatusNotFound, "Object Not Found", "Not Found"}
	errVHostNotFound = &Error{http.StatusNotFound, "not_found", "vhost_not_found"}
)

func badRequest(reason string) error { return &Error{http.StatusBadRequest, "bad_request", reason} }

// failureOf returns what a client is told of an error, or nil if the error is the broker's own fault.
func failureOf(err error) *Error {
	if refused, is := errors.AsType[*cluster.RefusedError](err); is {
		return &Error{http.StatusBadRequest, "bad_request", refused.Reason}
	}
	if refused, is := errors.AsType[*broker.Error](err); is {
		return failureOfRefusal(refused)
	}
	switch {
	case errors.Is(err, broker.ErrNoMajority):
		return &Error{http.StatusServiceUnavailable, "service_unavailable", err.Error()}
	case errors.Is(err, cluster.ErrNoSuchNode), errors.Is(err, cluster.ErrNoSuchQueue):
		return &Error{http.StatusNotFound, "not_found", err.Error()}
	}
	failure, _ := errors.AsType[*Error](err)
	return failure
}

// refusal turns the broker's refusal of an entity into RabbitMQ's.
func refusal(err error) error {
	refused, isRefusal := errors.AsType[*broker.DefinitionError](err)
	if !isRefusal {
		return err
	}
	isParameter, orphan := meta.KindOf(refused.Entity) == meta.KindParameter, refused.Missing != meta.Key{}
	switch {
	case orphan && isParameter:
		return errVHostNotFound
	case orphan:
		return badRequest("vhost_or_user_not_found")
	case isParameter:
		return validationFailed(refused.Err)
	}
	return badRequest(refused.Err.Error())
}

func validationFailed(err error) error {
	return badRequest("Validation failed\n\n" + err.Error() + "\n")
}

// failureOfRefusal returns RabbitMQ's answer over HTTP to a request that the broker has refused.
func failureOfRefusal(refused *broker.Error) *Error {
	switch refused.Kind {
	case broker.AccessDenied:
		return &Error{http.StatusUnauthorized, "not_authorised", "Access refused."}
	case broker.NotFound:
		return &Error{http.StatusNotFound, "not_found", refused.Reason}
	case broker.Unavailable, broker.Disconnected:
		return &Error{http.StatusServiceUnavailable, "service_unavailable", refused.Reason}
	}
	return &Error{http.StatusBadRequest, "bad_request", refused.Reason}
}
