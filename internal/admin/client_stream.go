package admin

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
)

// maxRefusalBytes is more than any of the API's errors has.
const maxRefusalBytes = 1 << 20

// Stream is Send for a request with headers, or whose body or answer is too large to hold.
// It takes only the method and the path from r. The caller closes the answer.
func (c *Client) Stream(ctx context.Context, r Request, header http.Header, body io.Reader) (io.ReadCloser, error) {
	target := c.base + "/api"
	for _, segment := range r.Path {
		if segment == "" {
			return nil, errors.New("a name cannot be empty")
		}
		target += "/" + url.PathEscape(segment)
	}
	request, err := http.NewRequestWithContext(ctx, r.Method, target, body)
	if err != nil {
		return nil, err
	}
	maps.Copy(request.Header, header)
	request.SetBasicAuth(c.user, c.password)
	response, err := c.http.Do(request)
	if err != nil {
		return nil, fmt.Errorf("no answer from %s: %w", c.base, cmp.Or(errors.Unwrap(err), err))
	} else if response.StatusCode < http.StatusMultipleChoices {
		return response.Body, nil
	}
	failure := &Error{Status: response.StatusCode}
	_ = json.NewDecoder(io.LimitReader(response.Body, maxRefusalBytes)).Decode(failure) // A proxy's error page has only its status.
	_ = response.Body.Close()
	failure.Reason = cmp.Or(failure.Reason, http.StatusText(failure.Status))
	return nil, failure
}
