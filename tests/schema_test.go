//go:build external && linux

package tests

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/warrenmq/warren/internal/config"
	"github.com/warrenmq/warren/tests/internal/rabbit"
)

// A key that is unknown has had no decision on whether Warren may ignore it.
func TestEveryKeyOfRabbitMQsIsKnown(t *testing.T) {
	keys := slices.Concat(rabbit.V3.Keys(t), rabbit.V4.Keys(t))
	if len(keys) < 1000 {
		t.Fatalf("found only %d keys", len(keys))
	}
	path, chosenPart := filepath.Join(t.TempDir(), "rabbitmq.conf"), regexp.MustCompile(`\$\w+`)
	for _, key := range keys {
		must(t, os.WriteFile(path, []byte(chosenPart.ReplaceAllString(key, "shovel")+" = 1"), 0o600))
		if _, err := config.Load(config.Sources{Path: path}); err != nil && strings.Contains(err.Error(), "unknown key") {
			t.Error(err)
		}
	}
}
