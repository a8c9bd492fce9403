package ui

import (
	"io/fs"
	"net/http"
	"net/http/httptest"
	"path"
	"regexp"
	"strings"
	"testing"
)

func request(method, target, etag string) *httptest.ResponseRecorder {
	r, w := httptest.NewRequest(method, target, nil), httptest.NewRecorder()
	r.Header.Set("If-None-Match", etag)
	Handler().ServeHTTP(w, r)
	return w
}

func TestStatusesAndPolicy(t *testing.T) {
	etag := request("GET", "/", "").Header().Get("ETag")
	for _, c := range []struct {
		method, target, etag string
		status               int
	}{
		{"GET", "/", "", http.StatusOK},
		{"GET", "/", etag, http.StatusNotModified},
		{"GET", "/js/main.js", etag, http.StatusOK},
		{"POST", "/", "", http.StatusMethodNotAllowed},
		{"GET", "/js", "", http.StatusNotFound},
		{"GET", "/../ui.go", "", http.StatusNotFound},
	} {
		w := request(c.method, c.target, c.etag)
		if w.Code != c.status {
			t.Errorf("%s %s: status %d, want %d", c.method, c.target, w.Code, c.status)
		}
		if policy := w.Header().Get("Content-Security-Policy"); !strings.Contains(policy, "require-trusted-types-for") || strings.Contains(policy, "unsafe") {
			t.Errorf("%s %s: policy %q", c.method, c.target, policy)
		}
	}
}

func TestFilesAreTypedCompleteAndWriteNoHTML(t *testing.T) {
	reference := regexp.MustCompile(`(?:from '|href="|src=")([^'"]+)`)
	sink := regexp.MustCompile(`innerHTML|outerHTML|insertAdjacentHTML|document\.write|eval\(`)
	err := fs.WalkDir(files, "static", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		name = strings.TrimPrefix(name, "static")
		w := request("GET", name, "")
		if w.Header().Get("Content-Type") == "" {
			t.Errorf("%s has no content type", name)
		}
		if found := sink.FindString(w.Body.String()); found != "" {
			t.Errorf("%s uses %s", name, found)
		}
		for _, match := range reference.FindAllStringSubmatch(w.Body.String(), -1) {
			if request("GET", path.Join(path.Dir(name), match[1]), "").Code != http.StatusOK {
				t.Errorf("%s needs %s, which is not embedded", name, match[1])
			}
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
}
