package admin

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/warrenmq/warren/internal/auth"
	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/cluster"
	"github.com/warrenmq/warren/internal/definitions"
	"github.com/warrenmq/warren/internal/meta"
)

const (
	maxObjectBytes = 2 << 20
	bodyTimeout    = 5 * time.Minute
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

// call is one request.
type call struct {
	*handler
	writer  http.ResponseWriter
	request *http.Request
	query   url.Values
	names
	caller *auth.Principal
}

// flag reports whether a parameter of the query is "true".
func (c *call) flag(name string) bool { return c.query.Get(name) == "true" }

func reply[T any](c *call, status int, body T) error {
	encoded, err := json.Marshal(body)
	if err != nil {
		return err
	}
	return c.send(status, encoded)
}

func (c *call) send(status int, encoded []byte) error {
	c.writer.Header().Set("Content-Length", strconv.Itoa(len(encoded)))
	c.writer.Header().Set("Content-Type", "application/json")
	c.writer.WriteHeader(status)
	_, _ = c.writer.Write(encoded) // A client that has gone cannot be told.
	return nil
}

func (c *call) noContent() error {
	c.writer.WriteHeader(http.StatusNoContent)
	return nil
}

func (c *call) fail(err error) {
	failure := failureOf(err)
	if failure == nil {
		c.options.Logger.Error("an API request failed", "path", c.request.URL.EscapedPath(), "error", err)
		failure = &Error{http.StatusInternalServerError, "internal_server_error", "The broker's log has the cause"}
	}
	_ = reply(c, failure.Status, failure) // Strings can always be encoded.
}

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

// limitBody makes reading the body fail past a size or a deadline.
func (c *call) limitBody(maxBytes int64) error {
	if configured := c.options.MaxBodyBytes; configured > 0 {
		maxBytes = min(maxBytes, configured)
	}
	if c.request.ContentLength > maxBytes {
		return bodyError(&http.MaxBytesError{Limit: maxBytes})
	}
	c.request.Body = http.MaxBytesReader(c.writer, c.request.Body, maxBytes)
	_ = http.NewResponseController(c.writer).SetReadDeadline(time.Now().Add(bodyTimeout)) // Not every writer has one.
	return nil
}

func bodyError(err error) error {
	if tooLarge, is := errors.AsType[*http.MaxBytesError](err); is {
		return &Error{http.StatusRequestEntityTooLarge, "bad_request", fmt.Sprintf("The body is larger than %d bytes", tooLarge.Limit)}
	}
	return badRequest("The body could not be read: " + err.Error())
}

// readObject decodes the body. An empty one is an object with no keys.
func readObject[T any](c *call, required ...string) (object T, err error) {
	if err = c.limitBody(maxObjectBytes); err != nil {
		return object, err
	}
	data, err := io.ReadAll(c.request.Body)
	if err != nil {
		return object, bodyError(err)
	}
	if len(data) == 0 {
		data = []byte("{}")
	}
	if err = definitions.DecodeObject(data, &object, required...); errors.Is(err, definitions.ErrSyntax) {
		return object, badRequest("not_json")
	} else if err != nil {
		return object, badRequest(err.Error())
	}
	return object, nil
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
