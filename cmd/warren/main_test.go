package main

import (
	"runtime"
	"runtime/debug"
	"strings"
	"testing"

	"github.com/warrenmq/warren/internal/cli"
)

// runWarren returns a command's output and error, with their spaces collapsed.
func runWarren(args []string) (code int, words string) {
	var out strings.Builder
	root := newRootCommand()
	root.SilenceErrors = false
	root.SetArgs(args)
	root.SetOut(&out)
	root.SetErr(&out)
	if err := root.Execute(); err != nil {
		code = cli.ExitCode(err)
	}
	return code, strings.Join(strings.Fields(out.String()), " ")
}

func expectWarren(t *testing.T, args []string, wantCode int, part string) {
	t.Helper()
	if code, got := runWarren(args); code != wantCode || !strings.Contains(got, part) {
		t.Errorf("%q: got exit %d and %q, want %d with %q", args, code, got, wantCode, part)
	}
}

func TestVersion(t *testing.T) {
	expectWarren(t, []string{"version"}, 0, runtime.Version())
	expectWarren(t, []string{"version", "--json"}, 0, `"platform":"`+runtime.GOOS)
	checkout := []debug.BuildSetting{{Key: "vcs.revision", Value: "0123456789abcdef"}, {Key: "vcs.modified", Value: "true"}}
	for _, c := range []struct {
		version, commit, module string
		settings                []debug.BuildSetting
		want                    string
	}{
		{"2.0.0", "abc", "v1.2.3", checkout, "2.0.0 abc"},
		{"", "", "v1.2.3", nil, "1.2.3 unknown"},
		{"", "", "v0.0.0-20260101000000-0123456789ab", checkout, sourceVersion + " 0123456789ab-dirty"},
		{"", "", "(devel)", nil, sourceVersion + " unknown"},
	} {
		b := describeBuild(c.version, c.commit, &debug.BuildInfo{Main: debug.Module{Version: c.module}, Settings: c.settings})
		if got := b.Version + " " + b.Commit; got != c.want {
			t.Errorf("got %q, want %q", got, c.want)
		}
	}
}
