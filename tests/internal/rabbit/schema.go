//go:build external && linux

package rabbit

import (
	"os"
	"path/filepath"
	"regexp"
	"testing"
)

// Keys returns every key of rabbitmq.conf that the release and its plugins know. A part that users choose starts with $.
func (r Release) Keys(t testing.TB) (keys []string) {
	t.Helper()
	plugins, err := r.installation(t).Find("plugins")
	if err != nil {
		t.Fatal(err)
	}
	schemas, _ := filepath.Glob(filepath.Join(plugins, "*", "priv", "schema", "*.schema")) // The pattern is well formed.
	mapping := regexp.MustCompile(`(?m)^\s*\{mapping,\s*"([^"]+)"`)
	for _, path := range schemas {
		schema, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		for _, found := range mapping.FindAllSubmatch(schema, -1) {
			keys = append(keys, string(found[1]))
		}
	}
	return keys
}
