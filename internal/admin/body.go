package admin

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/warrenmq/warren/internal/definitions"
)

const (
	maxObjectBytes = 2 << 20
	bodyTimeout    = 5 * time.Minute
)

// limitBody makes reading the body fail past a size or a deadline.
func limitBody(c *call, maxBytes int64) error {
	if configured := c.options.MaxBodyBytes; configured > 0 {
		maxBytes = min(maxBytes, configured)
	}
	if c.request.ContentLength > maxBytes {
		return bodyError(&http.MaxBytesError{Limit: maxBytes})
	}
	c.request.Body = http.MaxBytesReader(c.response.writer, c.request.Body, maxBytes)
	_ = http.NewResponseController(c.response.writer).SetReadDeadline(time.Now().Add(bodyTimeout)) // Not every writer has one.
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
	if err = limitBody(c, maxObjectBytes); err != nil {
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
