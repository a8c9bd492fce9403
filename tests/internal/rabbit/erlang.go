//go:build external && linux

package rabbit

import (
	"path/filepath"
	"testing"
)

// Escript returns the path of the program that runs a script on the release's Erlang.
func (r Release) Escript(t testing.TB) string {
	t.Helper()
	return filepath.Join(r.installation(t).Prefix, "lib", "erlang", "bin", "escript")
}
