package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestMistakesAreNamed(t *testing.T) {
	for want, arguments := range map[string][]string{
		"go build -o . ./cmd/...":  {"throughput"},
		"absent":                   {"--warren", filepath.Join(t.TempDir(), "absent")},
		`unknown scenario "speed"`: {"--warren", os.Args[0], "speed"},
	} {
		cmd := newCommand()
		cmd.SetArgs(arguments)
		err := cmd.Execute()
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gave %v, want an error with %q", arguments, err, want)
		}
	}
}
