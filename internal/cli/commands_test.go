package cli

import (
	"errors"
	"math"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"github.com/warrenmq/warren/internal/admin"
	"github.com/warrenmq/warren/internal/auth"
	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/meta"
	"github.com/warrenmq/warren/internal/vfs/simfs"
)

// serveAdmin starts a broker's API, and points the admin commands at it.
func serveAdmin(t *testing.T, options broker.Options) (url string) {
	hash, hashErr := auth.HashPassword("", "guest")
	options.FS, options.Dir = simfs.New(1), "data"
	options.FirstBoot = []meta.Entity{&meta.VHost{Name: "/"}, &meta.User{Name: "guest", PasswordHash: hash, Tags: []string{"administrator"}}}
	b, err := broker.Open(options)
	if err = errors.Join(hashErr, err); err != nil {
		t.Fatal(err)
	}
	server := httptest.NewServer(admin.NewHandler(b, admin.Options{NodeName: "solo"}))
	t.Cleanup(func() {
		server.Close()
		if err := b.Close(); err != nil {
			t.Error(err)
		}
	})
	t.Setenv("WARREN_URL", server.URL)
	t.Setenv("WARREN_USER", "")
	t.Setenv("WARREN_PASSWORD", "")
	return server.URL
}

// expectAdmin runs a command whose output or error, with its spaces collapsed, must have a part.
func expectAdmin(t *testing.T, stdin string, args []string, wantCode int, part string) {
	t.Helper()
	if code, got := runAdmin(stdin, args); code != wantCode || !strings.Contains(got, part) {
		t.Errorf("%q: got exit %d and %q, want %d with %q", args, code, got, wantCode, part)
	}
}

func runAdmin(stdin string, args []string) (code int, words string) {
	var out strings.Builder
	root := &cobra.Command{SilenceUsage: true}
	root.AddCommand(Commands()...)
	root.SetArgs(args)
	root.SetIn(strings.NewReader(stdin))
	root.SetOut(&out)
	root.SetErr(&out)
	if err := root.Execute(); err != nil {
		code = ExitCode(err)
	}
	return code, strings.Join(strings.Fields(out.String()), " ")
}

func TestAdminCommands(t *testing.T) {
	serveAdmin(t, broker.Options{})
	for _, step := range []struct {
		stdin, line string
		code        int
		part        string
	}{
		{"", "status", 0, "Alarms none Storage no damage found"},
		{"", "vhosts set a/b --description kept --default-queue-type quorum", 0, ""},
		{"", "vhosts set a/b --tags x,y", 0, ""},
		{"", "vhosts", 0, "a/b quorum x,y kept"},
		{"", "vhosts set red\x1b[31m\xff", 0, ""},
		{"", "vhosts list", 0, `red\x1b[31m\xff classic`},
		{"", "vhosts delete gone\x1b", 1, `gone\x1b: not found`},
		{"", "vhosts remove a/b", 1, "unknown command"},
		{"", "users set ops", 1, "a new user needs"},
		{"guest\r\npass word\r\n", "users set ops --password-stdin --new-password-stdin", 0, ""},
		{"", "users set ops --tags monitoring", 0, ""},
		{"pass word", "status -u ops --password-stdin --json", 0, `"name": "ops", "tags": [ "monitoring" ]`},
		{"pass word", "users -u ops --password-stdin", 1, "Not administrator user"},
		{"", "users -u ops", 1, "login failed"},
		{"", "users set ops --no-password", 0, ""},
		{"", "users", 0, "ops none monitoring"},
		{"", "permissions set ops c w r -p a/b", 0, ""},
		{"", "permissions", 0, "a/b ops c w r"},
		{"", "permissions delete ops", 1, "not found"},
		{"", "permissions topic set ops amq.topic w r", 0, ""},
		{"", "permissions topic", 0, "/ ops amq.topic w r"},
		{"", "permissions topic delete ops amq.topic", 0, ""},
		{"", `policies set ha ^q {"federation-upstream":"u","ha-mode":"all"} --priority 2`, 0, ""},
		{"", `policies set p ^q {"colour":1}`, 1, "are not recognised policy settings"},
		{"", `policies set p ^q max-length=1`, 1, "the definition must look like"},
		{"", "policies", 0, `/ ha ^q all 2 {"federation-upstream":"u","ha-mode":"all"}`},
		{"", `policies operator set cap . {"max-length":5} --apply-to queues`, 0, ""},
		{"", "policies operator", 0, `/ cap . queues 0 {"max-length":5}`},
		{"", "limits set vhost / max-queues 9", 0, ""},
		{"", "limits set user ops max-channels 4", 0, ""},
		{"", "limits", 0, "vhost / max-queues 9 user ops max-channels 4"},
		{"", "limits delete user ops max-queues", 1, "max-connections and max-channels"},
		{`{"queues": [{"name": "q"}], "queus": []}`, "definitions import - -p a/b", 0, `"queus" is skipped`},
		{`{"queues": [{"name": "q", "vhost": "x\u001b"}]}`, "definitions import -", 1, `line 1: queue 'q' in vhost 'x\x1b'`},
		{"", "definitions export -p a/b", 0, `"x-queue-type": "quorum"`},
	} {
		expectAdmin(t, step.stdin, strings.Fields(step.line), step.code, step.part)
	}
}

func TestAdminDefinitionsMoveBetweenBrokers(t *testing.T) {
	file := filepath.Join(t.TempDir(), "definitions.json")
	serveAdmin(t, broker.Options{})
	expectAdmin(t, "", strings.Fields("users set ops --new-password p@ss --tags management"), 0, "")
	expectAdmin(t, "", []string{"definitions", "export", file}, 0, "")
	url := serveAdmin(t, broker.Options{})
	expectAdmin(t, "", []string{"definitions", "import", file}, 0, "")
	expectAdmin(t, "", []string{"status", "--url", strings.Replace(url, "//", "//ops:p%40ss@", 1)}, 0, "Broker "+url+" User ops")
}

func TestAdminStatusFailsWithAnAlarm(t *testing.T) {
	serveAdmin(t, broker.Options{DiskFreeLimit: math.MaxInt64})
	expectAdmin(t, "", []string{"status"}, 2, "low on disk")
}

func TestAdminCommandsAtAWrongAddress(t *testing.T) {
	server := httptest.NewServer(http.RedirectHandler("/login", http.StatusFound))
	expectAdmin(t, "", []string{"users", "delete", "u", "--url", server.URL}, 1, "HTTP 302")
	server.Close()
	expectAdmin(t, "", []string{"status", "--url", server.URL}, 1, "no answer from "+server.URL)
	expectAdmin(t, "", []string{"status", "--url", "localhost:1"}, 1, "the URL must look like")
}
