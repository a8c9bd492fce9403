package main

import (
	"strings"
	"testing"
)

func TestARepeatedListFlagKeepsEveryValue(t *testing.T) {
	var out strings.Builder
	cmd := newServeCommand()
	cmd.SetOut(&out)
	cmd.SetArgs([]string{"--check", "--data-dir", t.TempDir(), "--cluster-listen", "127.0.0.1:7001", "--join", "127.0.0.1:7002", "--join", "127.0.0.1:7003"})
	if err := cmd.Execute(); err != nil || !strings.Contains(out.String(), ":7002") || !strings.Contains(out.String(), ":7003") {
		t.Fatalf("%v\n%s", err, out.String())
	}
}
