// Package ui serves the management web interface: static files, embedded in
// the binary, that talk to the HTTP API from the browser.
package ui

import (
	"bytes"
	"embed"
	"fmt"
	"net/http"
	"path"
	"time"

	"github.com/cespare/xxhash/v2"
)

//go:embed static
var files embed.FS

// contentSecurityPolicy allows the interface's own files and API and nothing
// else, and makes the browser refuse any string that a script assigns as HTML.
const contentSecurityPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; " +
	"connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; " +
	"require-trusted-types-for 'script'; trusted-types 'none'"

// contentTypes is fixed because the host's own table can be wrong, and a
// browser refuses a module of the wrong type.
var contentTypes = map[string]string{
	".html": "text/html; charset=utf-8",
	".css":  "text/css; charset=utf-8",
	".js":   "text/javascript; charset=utf-8",
	".svg":  "image/svg+xml",
}

// Handler serves the interface's files. They hold no data, so they need no login.
func Handler() http.Handler {
	return http.HandlerFunc(serveFile)
}

func serveFile(w http.ResponseWriter, r *http.Request) {
	header := w.Header()
	header.Add("Content-Security-Policy", contentSecurityPolicy)
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Referrer-Policy", "no-referrer")
	header.Set("Cross-Origin-Opener-Policy", "same-origin")

	name := r.URL.Path
	if name == "/" {
		name = "/index.html"
	}
	content, err := files.ReadFile("static" + name)
	if err != nil {
		http.NotFound(w, r)
		return
	}
	if r.Method != http.MethodGet && r.Method != http.MethodHead {
		header.Set("Allow", "GET, HEAD")
		http.Error(w, "the interface's files are read-only", http.StatusMethodNotAllowed)
		return
	}
	header.Set("Content-Type", contentTypes[path.Ext(name)])
	// Revalidating every time keeps a browser from mixing two versions' modules.
	header.Set("Cache-Control", "no-cache")
	header.Set("ETag", fmt.Sprintf(`"%x"`, xxhash.Sum64(content)))
	http.ServeContent(w, r, name, time.Time{}, bytes.NewReader(content))
}
