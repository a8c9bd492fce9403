package client

import (
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"
)

// Object is a JSON object.
type Object = map[string]any

// API calls the management API at a URL that holds the credentials.
type API struct {
	T   testing.TB
	URL string
}

// Path joins escaped names under /api.
func Path(names ...string) string {
	path := "/api"
	for _, name := range names {
		path += "/" + url.PathEscape(name)
	}
	return path
}

// Do returns a request's status and body. It sends a string as it is, and any
// other body but nil as JSON.
func (a API) Do(method, path string, body any) (int, []byte) {
	a.T.Helper()
	text, isText := body.(string)
	if !isText && body != nil {
		encoded, err := json.Marshal(body)
		a.must(err)
		text = string(encoded)
	}
	request, err := http.NewRequest(method, strings.TrimSuffix(a.URL, "/")+path, strings.NewReader(text))
	a.must(err)
	request.Header.Set("Content-Type", "application/json")
	response, err := (&http.Client{Timeout: Patience}).Do(request)
	a.must(err)
	answer, err := io.ReadAll(response.Body)
	a.must(errors.Join(err, response.Body.Close()))
	return response.StatusCode, answer
}

// Expect makes a request that must have that status, and returns its body.
func (a API) Expect(status int, method, path string, body any) []byte {
	a.T.Helper()
	got, answer := a.Do(method, path, body)
	if got != status {
		a.T.Fatalf("%s %s: status %d, want %d: %s", method, path, got, status, answer)
	}
	return answer
}

// Put creates or replaces an object.
func (a API) Put(path string, body any) {
	a.T.Helper()
	if status, answer := a.Do(http.MethodPut, path, body); status != http.StatusCreated && status != http.StatusNoContent {
		a.T.Fatalf("PUT %s: status %d: %s", path, status, answer)
	}
}

// Succeed makes a request that must have a status of 2xx, and returns its body.
func (a API) Succeed(method, path string, body any) []byte {
	a.T.Helper()
	status, answer := a.Do(method, path, body)
	if status/100 != 2 {
		a.T.Fatalf("%s %s: status %d: %s", method, path, status, answer)
	}
	return answer
}

// Delete deletes an object that exists.
func (a API) Delete(path string) {
	a.T.Helper()
	a.Expect(http.StatusNoContent, http.MethodDelete, path, nil)
}

// Get returns an object.
func (a API) Get(path string) (object Object) {
	a.T.Helper()
	a.must(json.Unmarshal(a.Expect(http.StatusOK, http.MethodGet, path, nil), &object))
	return object
}

// List returns an array of objects.
func (a API) List(path string) (objects []Object) {
	a.T.Helper()
	a.must(json.Unmarshal(a.Expect(http.StatusOK, http.MethodGet, path, nil), &objects))
	return objects
}

func (a API) must(err error) {
	a.T.Helper()
	if err != nil {
		a.T.Fatal(err)
	}
}
