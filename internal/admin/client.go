package admin

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/warrenmq/warren/internal/control"
)

const (
	// maxAnswerBytes bounds what a wrong address can make a client hold.
	maxAnswerBytes = 1 << 30
	// maxRefusalBytes is more than any of the API's errors has.
	maxRefusalBytes = 1 << 20
)

// Client calls a management API.
type Client struct {
	base, user, password string
	http                 http.Client
}

// NewClient returns a client of the API at an address such as http://127.0.0.1:15672.
// A user or a password that is empty comes from the address, or else is guest.
func NewClient(address, user, password string) (*Client, error) {
	parsed, err := url.Parse(address)
	if err != nil || parsed.Scheme != "http" && parsed.Scheme != "https" || parsed.Host == "" || parsed.RawQuery+parsed.Fragment != "" {
		// The address is not quoted, as it may hold a password.
		return nil, errors.New("the URL must look like http://HOST:PORT or https://USER:PASSWORD@HOST:PORT, with special characters percent-encoded")
	}
	inAddress, _ := parsed.User.Password()
	c := &Client{user: cmp.Or(user, parsed.User.Username(), "guest"), password: cmp.Or(password, inAddress, "guest")}
	parsed.User = nil
	c.base = strings.TrimSuffix(strings.TrimSuffix(parsed.String(), "/"), "/api")
	// Following a redirect would turn a PUT into a GET, and report success.
	c.http.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return c, nil
}

// DialControl returns a client of the control socket of the node with a data directory, or why that cannot be opened.
func DialControl(dataDir string) (*Client, error) {
	door, err := control.Find(dataDir)
	if err != nil {
		return nil, err
	}
	socket, err := door.Dial()
	if err != nil {
		return nil, err
	}
	transport := &http.Transport{DialContext: func(context.Context, string, string) (net.Conn, error) { return door.Dial() }}
	return &Client{base: "http://localhost", password: door.Key, http: http.Client{Transport: transport}}, socket.Close()
}

// Address is the API's, without credentials.
func (c *Client) Address() string { return c.base }

// Request is a call to /api/ and the segments of a path.
type Request struct {
	Method string
	Path   []string
	Query  url.Values
	Body   []byte
}

// Do sends a request to /api/ and the segments of a path, and returns the
// answer's body. If the status is not a success, it also returns an *Error.
func (c *Client) Do(ctx context.Context, method string, body []byte, path ...string) ([]byte, error) {
	return c.Send(ctx, Request{Method: method, Path: path, Body: body})
}

// RemoveNode takes a node out of the cluster. If forced, its durable queues go with it.
func (c *Client) RemoveNode(ctx context.Context, name string, force bool) error {
	_, err := c.Send(ctx, Request{Method: http.MethodDelete, Path: []string{"cluster", "nodes", name}, Query: url.Values{"force": {strconv.FormatBool(force)}}})
	return err
}

// Send is Do for a request that may have a query.
func (c *Client) Send(ctx context.Context, r Request) ([]byte, error) {
	response, err := c.send(ctx, r, http.Header{"Content-Type": {"application/json"}}, bytes.NewReader(r.Body))
	if err != nil {
		return nil, err
	}
	answer, err := io.ReadAll(http.MaxBytesReader(nil, response.Body, maxAnswerBytes))
	if err = errors.Join(err, response.Body.Close()); err != nil {
		return nil, fmt.Errorf("reading the answer from %s: %w", c.base, err)
	}
	if response.StatusCode < http.StatusMultipleChoices {
		return answer, nil
	}
	return answer, readFailure(response.StatusCode, answer)
}

// Stream is Send for a request with headers, or whose body or answer is too large to hold.
// It ignores r.Body. The caller closes the answer.
func (c *Client) Stream(ctx context.Context, r Request, header http.Header, body io.Reader) (io.ReadCloser, error) {
	response, err := c.send(ctx, r, header, body)
	if err != nil {
		return nil, err
	} else if response.StatusCode < http.StatusMultipleChoices {
		return response.Body, nil
	}
	answer, _ := io.ReadAll(io.LimitReader(response.Body, maxRefusalBytes)) // The status will do if the rest is cut off.
	_ = response.Body.Close()
	return nil, readFailure(response.StatusCode, answer)
}

func (c *Client) send(ctx context.Context, r Request, header http.Header, body io.Reader) (*http.Response, error) {
	target := c.base + "/api"
	for _, segment := range r.Path {
		if segment == "" {
			return nil, errors.New("a name cannot be empty")
		}
		target += "/" + url.PathEscape(segment)
	}
	if len(r.Query) > 0 {
		target += "?" + r.Query.Encode()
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
	}
	return response, nil
}

func readFailure(status int, answer []byte) error {
	failure := &Error{Status: status}
	_ = json.Unmarshal(answer, failure) // A proxy's error page has only its status.
	failure.Reason = cmp.Or(failure.Reason, http.StatusText(status))
	return failure
}

// Get returns the object or the list at a path.
func Get[T any](ctx context.Context, c *Client, path ...string) (T, error) {
	return Ask[T](ctx, c, Request{Method: http.MethodGet, Path: path})
}

// Ask sends a request, and decodes its answer.
func Ask[T any](ctx context.Context, c *Client, r Request) (value T, err error) {
	answer, err := c.Send(ctx, r)
	if err != nil {
		return value, err
	}
	if err = json.Unmarshal(answer, &value); err != nil {
		return value, fmt.Errorf("%s does not answer as a management API: %w", c.base, err)
	}
	return value, nil
}

// Put creates or replaces the object at a path.
func Put[T any](ctx context.Context, c *Client, value T, path ...string) error {
	body, err := json.Marshal(value)
	if err == nil {
		_, err = c.Do(ctx, http.MethodPut, body, path...)
	}
	return err
}

// Check runs a health check. One that fails is a result, not an error.
func (c *Client) Check(ctx context.Context, name string) (health Health, err error) {
	answer, err := c.Do(ctx, http.MethodGet, nil, "health", "checks", name)
	if json.Unmarshal(answer, &health) == nil && health.Status != "" {
		return health, nil
	}
	return Health{}, cmp.Or(err, fmt.Errorf("%s does not answer as a management API", c.base))
}

// IsNotFound reports whether the API said that an object does not exist.
func IsNotFound(err error) bool {
	failure, answered := errors.AsType[*Error](err)
	return answered && failure.Status == http.StatusNotFound
}

// Login returns the credentials that the client sends.
func (c *Client) Login() (user, password string) { return c.user, c.password }
