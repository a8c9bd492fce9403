//go:build external

package platform

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/warrenmq/warren/tests/internal/node"
)

const isolatedVariable = "WARREN_TEST_ISOLATED"

// engine stands in for a container engine. It runs what the Dockerfile describes, each container in its own namespaces.
type engine struct {
	t *testing.T
	// bin has the image's programs. Environment, entrypoint and healthCheck are the image's too.
	bin                                  string
	environment, entrypoint, healthCheck []string
}

// isolate runs the test again with a network and mounts of its own, and returns nil. In that run it returns the engine.
func isolate(t *testing.T) *engine {
	t.Parallel()
	if os.Getenv(isolatedVariable) == "" {
		again := exec.Command("unshare", "--net", "--mount", os.Args[0], "-test.run", "^"+t.Name()+"$")
		again.Env = append(os.Environ(), isolatedVariable+"="+node.Binary(t))
		if output, err := again.CombinedOutput(); err != nil {
			t.Errorf("%v\n%s", err, output)
		}
		return nil
	}
	own, _ := os.Readlink("/proc/self/ns/mnt")
	if parents, _ := os.Readlink(fmt.Sprintf("/proc/%d/ns/mnt", os.Getppid())); own == parents {
		t.Fatalf("%s is set, but the mounts are the machine's", isolatedVariable)
	}
	e := &engine{t: t, bin: t.TempDir()}
	e.shell(`mount -t tmpfs none /run; mount -t tmpfs none /var/lib; mkdir -p /var/lib/warren /var/lib/rabbitmq/mnesia
		cp -a /etc /run/etc; mount --bind /run/etc /etc; rm -rf /etc/warren /etc/rabbitmq
		ip link set lo up; ip link add hub type bridge; ip address add 10.99.0.1/24 dev hub; ip link set hub up`)
	e.readDockerfile()
	return e
}

func (e *engine) shell(script string) {
	e.t.Helper()
	if output, err := exec.Command("sh", "-ec", script).CombinedOutput(); err != nil {
		e.t.Fatalf("%s: %v\n%s", script, err, output)
	}
}

func (e *engine) readDockerfile() {
	raw, err := os.ReadFile("../../Dockerfile")
	must(e.t, err)
	find := func(pattern string) string {
		return regexp.MustCompile("(?m)" + pattern).FindStringSubmatch(strings.ReplaceAll(string(raw), "\\\n", ""))[1]
	}
	list := func(pattern string) (words []string) {
		must(e.t, json.Unmarshal([]byte(find(pattern)), &words))
		return words
	}
	e.environment = append(strings.Fields(find(`^ENV (.*)`)), "PATH="+e.bin+":/usr/bin:/bin")
	e.entrypoint, e.healthCheck = append(list(`^ENTRYPOINT (.*)`), list(`^CMD (.*)`)...), list(`^HEALTHCHECK .* CMD (.*)`)
	e.shell(fmt.Sprintf("cp ../../%s %s", find(`^COPY (packaging/\S+)`), e.bin))
	for _, name := range append(strings.Fields(find(`for name in ([^;]*);`)), "warren") {
		must(e.t, os.Symlink(os.Getenv(isolatedVariable), filepath.Join(e.bin, name)))
	}
}

// container keeps its address and its volumes from one run to the next.
type container struct {
	*engine
	hostname, ip, log string
	variables         []string
	// volumes has the directory for each mount point.
	volumes map[string]string
	process *exec.Cmd
}

func (e *engine) create(number int, hostname string, aliases ...string) *container {
	c := &container{engine: e, hostname: hostname, ip: fmt.Sprint("10.99.0.", 10+number), log: filepath.Join(e.t.TempDir(), "log")}
	c.volumes = map[string]string{"/var/lib/warren": e.t.TempDir()}
	e.shell(fmt.Sprintf(`ip netns add %s; ip link add v%d master hub up type veth peer eth0 netns %[1]s
		ip -n %[1]s address add %[3]s/24 dev eth0; ip -n %[1]s link set eth0 up; ip -n %[1]s link set lo up
		echo %[3]s %[1]s %[4]s >>/etc/hosts`, hostname, number, c.ip, strings.Join(aliases, " ")))
	e.t.Cleanup(func() {
		if c.process != nil {
			_, _ = c.process.Process.Kill(), c.process.Wait()
		}
		if e.t.Failed() {
			e.t.Logf("%s:\n%s", hostname, c.output())
		}
	})
	return c
}

func (c *container) start() {
	prepare := "hostname " + c.hostname
	for point, dir := range c.volumes {
		prepare += fmt.Sprintf("; mkdir -p %s; mount --bind %s %[1]s", point, dir)
	}
	inside := []string{"--net=/run/netns/" + c.hostname, "unshare", "--mount", "--uts", "sh", "-ec", prepare + `; exec "$@" >>` + c.log + " 2>&1", "-"}
	c.process = exec.Command("nsenter", append(inside, c.entrypoint...)...)
	c.process.Env = slices.Concat(c.environment, c.variables)
	must(c.t, c.process.Start())
}

func (c *container) stop() {
	must(c.t, c.process.Process.Signal(syscall.SIGTERM))
	must(c.t, c.process.Wait())
}

func (c *container) exec(args ...string) (string, int) {
	c.t.Helper()
	cmd := exec.Command("nsenter", append([]string{"--target", strconv.Itoa(c.process.Process.Pid), "--net", "--mount", "--uts"}, args...)...)
	cmd.Env = c.process.Env
	return outcome(c.t, cmd)
}

func (c *container) output() string {
	content, _ := os.ReadFile(c.log) // It is missing until the first start.
	return string(content)
}

// mountFiles takes each file's path below the mount point, and then its content.
func (c *container) mountFiles(point string, pairs ...string) {
	c.volumes[point] = c.t.TempDir()
	for i := 0; i < len(pairs); i += 2 {
		path := filepath.Join(c.volumes[point], pairs[i])
		must(c.t, os.MkdirAll(filepath.Dir(path), 0o755))
		must(c.t, os.WriteFile(path, []byte(pairs[i+1]), 0o600))
	}
}
