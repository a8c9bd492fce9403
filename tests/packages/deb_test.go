//go:build external && linux

package packages

import (
	"debug/elf"
	"errors"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/warrenmq/warren/tests/internal/client"
)

const (
	buildScript = checkout + "/packaging/build"
	binaryPath  = "/usr/bin/warren"
	unitPath    = "/lib/systemd/system/warren.service"
	configPath  = "/etc/warren/warren.conf"
	dataPath    = "/var/lib/warren"
)

func TestDebianPackage(t *testing.T) {
	requireCleanMachine(t)
	dist := t.TempDir()
	run(t, buildScript, "-o", dist, "-v", "1.2.3-rc1", "deb-"+runtime.GOARCH)
	deb := filepath.Join(dist, "warren_1.2.3~rc1_"+runtime.GOARCH+".deb")
	t.Cleanup(func() { removeEveryTrace(t) })
	run(t, "dpkg", "--install", deb)

	contains(t, "warren version", run(t, binaryPath, "version"), "1.2.3-rc1")
	client.Equal(t, "dpkg's complaints", run(t, "dpkg", "--verify", "warren"), "")
	client.Equal(t, "systemd's complaints", run(t, "systemd-analyze", "verify", unitPath), "")
	run(t, "systemd-analyze", "security", "--offline=true", "--threshold=20", unitPath)
	run(t, "bash", "-c", ". /usr/share/bash-completion/completions/warren && complete -p warren")
	client.Equal(t, "the owners and modes", run(t, "stat", "-c", "%U:%G %a", "/etc/warren", dataPath), "root:warren 750\nwarren:warren 750\n")
	checkStatic(t)

	broker := serveAsTheUnit(t)
	broker.checkService()
	broker.stop()

	// Installing over it keeps the operator's settings and the messages.
	must(t, os.WriteFile(configPath, []byte(read(t, configPath)+"cluster_name = edited\n"), 0o644))
	run(t, "dpkg", "--install", deb)
	broker = serveAsTheUnit(t)
	c := broker.dial()
	client.Equal(t, "the cluster's name", c.Conn.Properties["cluster_name"], any("edited"))
	c.Holds("kept", "second")
	broker.stop()

	run(t, "dpkg", "--purge", "warren")
	for path, want := range map[string]bool{binaryPath: false, unitPath: false, "/etc/warren": false, dataPath: true} {
		client.Equal(t, "after a purge, that there is "+path, exists(path), want)
	}
}

func TestBuildRefusesBadArguments(t *testing.T) {
	for want, args := range map[string][]string{
		"unknown target 'plan9-386'": {"linux-amd64", "plan9-386"},
		"the version 'v1 2'":         {"-v", "v1 2"},
	} {
		dist := filepath.Join(t.TempDir(), "dist")
		out, err := exec.Command(buildScript, append([]string{"-o", dist}, args...)...).CombinedOutput()
		contains(t, "the refusal", string(out), want)
		client.Equal(t, "that it failed, having written nothing", err != nil && !exists(dist), true)
	}
}

// requireCleanMachine keeps the test from a real installation, which it would delete.
func requireCleanMachine(t *testing.T) {
	t.Helper()
	if os.Geteuid() != 0 {
		t.Skip("installing a package needs root")
	}
	if _, err := user.Lookup("warren"); err == nil {
		t.Fatal("this test needs a machine with no user warren")
	}
	for _, path := range []string{binaryPath, "/etc/warren", dataPath} {
		if exists(path) {
			t.Fatalf("this test needs a machine with no %s", path)
		}
	}
}

func removeEveryTrace(t *testing.T) {
	run(t, "dpkg", "--purge", "warren")
	must(t, os.RemoveAll(dataPath))
	if _, err := user.Lookup("warren"); err == nil {
		run(t, "userdel", "warren")
	}
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return !errors.Is(err, os.ErrNotExist)
}

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	must(t, err)
	return string(text)
}

func checkStatic(t *testing.T) {
	t.Helper()
	binary, err := elf.Open(binaryPath)
	must(t, err)
	if binary.Section(".interp") != nil {
		t.Error("the binary is linked dynamically")
	}
	must(t, binary.Close())
}

// serveAsTheUnit runs the unit's command as its user and in its directory, without systemd.
func serveAsTheUnit(t *testing.T) installed {
	t.Helper()
	account, err := user.Lookup(unitSetting(t, "User"))
	must(t, err)
	uid, err := strconv.ParseUint(account.Uid, 10, 32)
	must(t, err)
	gid, err := strconv.ParseUint(account.Gid, 10, 32)
	must(t, err)
	credential := &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}
	return serve(t, unitSetting(t, "WorkingDirectory"), credential, strings.Fields(unitSetting(t, "ExecStart"))...)
}

func unitSetting(t *testing.T, key string) string {
	t.Helper()
	match := regexp.MustCompile(`(?m)^` + key + `=(.+)$`).FindStringSubmatch(read(t, unitPath))
	if match == nil {
		t.Fatalf("the unit has no %s", key)
	}
	return match[1]
}
