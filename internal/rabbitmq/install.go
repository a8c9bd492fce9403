// Package rabbitmq installs and runs real RabbitMQ, for benchmarks and tests to
// compare with. Its nodes listen on loopback only, have an epmd of their own, and
// read none of the machine's configuration or data. It needs Linux.
package rabbitmq

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

// Release is a series of RabbitMQ.
type Release string

// The releases that can be installed.
const (
	V3 Release = "3.10" // Debian 12's, which still has lazy and mirrored queues.
	V4 Release = "4.2"  // From conda-forge.
)

const (
	condaPackage = "rabbitmq-server=4.2.5"
	serverScript = "sbin/rabbitmq-server"
	// SystemPrefix is where Debian's package installs V3.
	SystemPrefix = "/usr"
)

var debianPackages = []string{
	"rabbitmq-server", "erlang-asn1", "erlang-base", "erlang-crypto", "erlang-eldap", "erlang-inets", "erlang-mnesia", "erlang-os-mon",
	"erlang-public-key", "erlang-runtime-tools", "erlang-ssl", "erlang-syntax-tools", "erlang-tools", "erlang-xmerl",
}

// Installation is a release and its Erlang, in the directory that has their bin and lib.
type Installation struct {
	Release Release
	Prefix  string
}

// Find returns the file that matches a pattern under RabbitMQ's own directory.
func (i Installation) Find(pattern string) (string, error) {
	home := "lib/rabbitmq"
	if i.Release == V3 {
		home = "lib/rabbitmq/lib/rabbitmq_server-" + string(V3) + ".*"
	}
	pattern = filepath.Join(i.Prefix, home, pattern)
	found, err := filepath.Glob(pattern)
	if err != nil || len(found) == 0 {
		return "", fmt.Errorf("RabbitMQ %s is not installed: there is no %s", i.Release, pattern)
	}
	return found[0], nil
}

func (i Installation) check() error {
	_, err := i.Find(serverScript)
	return err
}

func (i Installation) erlang() string { return filepath.Join(i.Prefix, "lib", "erlang") }

// Install returns the release's installation. If there is none, it makes one
// under peers in the user's cache directory, which needs no privileges.
func (r Release) Install(ctx context.Context) (Installation, error) {
	if system := (Installation{r, SystemPrefix}); r == V3 && system.check() == nil {
		return system, nil
	}
	cache, err := os.UserCacheDir()
	if err != nil {
		return Installation{}, err
	}
	dir := filepath.Join(cache, "peers", "rabbit"+string(r[:1]))
	cached, fetch := Installation{r, dir}, createEnvironment
	if r == V3 {
		cached.Prefix, fetch = filepath.Join(dir, SystemPrefix), unpackDebian
	}
	if cached.check() == nil {
		return cached, nil
	}
	if err := fetch(ctx, dir); err != nil {
		return Installation{}, fmt.Errorf("install RabbitMQ %s in %s: %w", r, dir, err)
	}
	return cached, cached.check()
}

func createEnvironment(ctx context.Context, dir string) error {
	return run(ctx, "", "micromamba", "create", "--yes", "--quiet", "--prefix", dir, "-c", "conda-forge", condaPackage)
}

// unpackDebian does not install the packages, as that would start a service on every interface.
func unpackDebian(ctx context.Context, dir string) (err error) {
	if err := os.MkdirAll(filepath.Dir(dir), 0o700); err != nil {
		return err
	}
	scratch, err := os.MkdirTemp(filepath.Dir(dir), "download-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(scratch)) }()
	if err := run(ctx, scratch, "apt-get", append([]string{"download"}, debianPackages...)...); err != nil {
		return err
	}
	archives, err := os.ReadDir(scratch)
	unpacked := filepath.Join(scratch, "unpacked")
	for i := 0; i < len(archives) && err == nil; i++ {
		err = run(ctx, scratch, "dpkg-deb", "--extract", archives[i].Name(), unpacked)
	}
	if err != nil {
		return err
	}
	installation := Installation{V3, filepath.Join(unpacked, SystemPrefix)}
	if installation.check() != nil {
		return errors.New("this system's rabbitmq-server package is another release; Debian 12 has this one")
	}
	if err := installation.makeRelocatable(); err != nil {
		return err
	}
	return os.Rename(unpacked, dir)
}

// makeRelocatable has Debian's erl, which names the system's directory, obey ERL_ROOTDIR as Erlang's own does.
func (i Installation) makeRelocatable() error {
	path := filepath.Join(i.erlang(), "bin", "erl")
	script, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	return os.WriteFile(path, bytes.ReplaceAll(script, []byte("ROOTDIR=/usr/lib/erlang"), []byte(`ROOTDIR="$ERL_ROOTDIR"`)), 0o755)
}

func run(ctx context.Context, dir, program string, arguments ...string) error {
	cmd := exec.CommandContext(ctx, program, arguments...)
	cmd.Dir = dir
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", program, err, tail(string(output)))
	}
	return nil
}
