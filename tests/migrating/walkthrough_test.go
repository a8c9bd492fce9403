//go:build external && linux

package migrating

import (
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/warrenmq/warren/tests/internal/client"
	"github.com/warrenmq/warren/tests/internal/node"
	"github.com/warrenmq/warren/tests/internal/rabbit"
)

// operator follows docs/migrating.md, with nothing changed but the addresses.
type operator struct {
	*traffic
	rabbit *rabbit.Node
	warren *node.Node
	dir    string
	// steps holds the commands by heading, and exports what earlier ones have set.
	steps   map[string]string
	exports string
}

var (
	shellBlock = regexp.MustCompile("(?s)```sh\n(.*?)```")
	exportLine = regexp.MustCompile(`(?m)^export .*\n`)
)

func newOperator(t *testing.T, release rabbit.Release) *operator {
	t.Parallel()
	o := &operator{traffic: &traffic{t: t, handled: map[string]int{}}, dir: t.TempDir(), steps: map[string]string{}}
	o.rabbit = rabbit.Start(t, release, rabbit.Options{Plugins: []string{"rabbitmq_shovel"}})
	o.warren = node.Start(t, node.Options{})
	must(t, os.Symlink(node.Binary(t), filepath.Join(o.dir, "warren")))
	document, err := os.ReadFile("../../docs/migrating.md")
	must(t, err)
	addresses := strings.NewReplacer("http://rabbit:15672", strings.Replace(o.rabbit.HTTPURL(), "guest:guest@", "", 1),
		"http://warren:15672", "http://"+o.warren.Address("http"))
	for section := range strings.SplitSeq(string(document), "\n### ") {
		heading, _, _ := strings.Cut(section, "\n")
		for _, block := range shellBlock.FindAllStringSubmatch(section, -1) {
			o.steps[heading] += addresses.Replace(block[1])
		}
	}
	client.Equal(t, "steps with commands", len(o.steps), 7)
	return o
}

func (o *operator) begin(heading string) *command {
	o.t.Helper()
	if o.steps[heading] == "" {
		o.t.Fatalf("the document has no commands under %q", heading)
	}
	cmd := exec.Command("bash", "-euc", o.exports+o.steps[heading])
	cmd.Dir, cmd.Env, cmd.SysProcAttr = o.dir, []string{"PATH=" + o.dir + ":" + os.Getenv("PATH")}, &syscall.SysProcAttr{Setpgid: true}
	o.exports += strings.Join(exportLine.FindAllString(o.steps[heading], -1), "")
	c := start(o.t, cmd)
	o.t.Cleanup(func() {
		if !c.hasExited() {
			_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL)
		}
	})
	return c
}

func (o *operator) finish(c *command) string {
	o.t.Helper()
	out := c.expectExit(0)
	password, err := os.ReadFile(filepath.Join(o.dir, "mover.password"))
	must(o.t, err)
	if strings.Contains(out, strings.TrimSpace(string(password))) {
		o.t.Errorf("the password shows in:\n%s", out)
	}
	o.t.Log(out)
	return out
}

func (o *operator) run(heading string) string { return o.finish(o.begin(heading)) }

func (o *operator) pressCtrlC(c *command) {
	must(o.t, syscall.Kill(-c.Process.Pid, syscall.SIGINT))
	expectParts(o.t, o.finish(c), "Stopped early")
}

func (o *operator) installApplication() {
	api, c := o.rabbit.API(), client.Dial(o.t, o.rabbit.URL())
	api.Put("/api/users/app", client.Object{"password": "app-password", "tags": ""})
	api.Put("/api/permissions/%2F/app", client.Object{"configure": ".*", "write": ".*", "read": ".*"})
	for queue, arguments := range queues {
		c.Declare(queue, arguments)
		c.Bind(queue, "amq.topic", "order.*")
	}
	c.Declare("unread", nil)
	c.Fill("unread", "a", "b", "c")
	api.Put("/api/parameters/shovel/%2F/relay", client.Object{"value": client.Object{"src-uri": "amqp://", "src-queue": "in", "dest-uri": "amqp://", "dest-queue": "out"}})
}

// moveClients does steps 1 to 4. Orders are published all the while, and still are when it returns.
func (o *operator) moveClients() (following *command, stopPublisher, stopConsumers func()) {
	o.installApplication()
	stopOldPublisher := o.publish(o.rabbit.URL())
	stopOldConsumers := o.consume(o.rabbit.URL(), true)
	o.run("1. Make a login for the move")
	expectParts(o.t, o.run("2. Copy the definitions"), "Copy them with --links", "shovel 'relay'")
	client.API{T: o.t, URL: o.warren.HTTPURL()}.Expect(http.StatusNotFound, http.MethodGet, "/api/parameters/shovel/%2F/relay", nil)

	stopConsumers = o.consume(o.warren.URL(), false)
	following = o.begin("3. Start a drain that follows")
	client.Dial(o.t, o.warren.URL()).AwaitReady("unread", 3)
	o.awaitOrders(50)
	stopOldConsumers()
	o.awaitOrders(50)
	o.awaitHandled()
	stopOldPublisher()
	stopPublisher = o.publish(o.warren.URL())
	o.awaitOrders(50)
	return following, stopPublisher, stopConsumers
}

func TestTheWalkThroughLosesNothing(t *testing.T) {
	o := newOperator(t, rabbit.V4)
	following, stopPublisher, _ := o.moveClients()
	o.run("5. Move shovels and federation")
	o.rabbit.API().Delete("/api/parameters/shovel/%2F/relay")
	o.pressCtrlC(following)
	last := o.begin("6. Finish")
	o.awaitOrders(50)
	stopPublisher()
	expectParts(t, o.finish(last), "and left 0")
	o.rabbit.Kill()

	o.awaitHandled()
	c := client.Dial(t, o.warren.URL())
	c.Holds("unread", "a", "b", "c")
	c.Fill("in", "relayed")
	c.AwaitReady("out", 1)
	t.Logf("%d orders", o.published.Load())
}

func TestTheRollbackLosesNothing(t *testing.T) {
	o := newOperator(t, rabbit.V3)
	following, stopPublisher, stopConsumers := o.moveClients()
	o.pressCtrlC(following)
	following = o.begin("1. Turn the drain round")
	o.consume(o.rabbit.URL(), false)
	stopConsumers()
	o.awaitOrders(50)
	o.awaitHandled()
	stopPublisher()
	stopPublisher = o.publish(o.rabbit.URL())
	o.pressCtrlC(following)
	last := o.begin("2. Move the clients back, and finish")
	o.awaitOrders(50)
	stopPublisher()
	expectParts(t, o.finish(last), "and left 0")
	o.warren.Kill()

	o.awaitHandled()
	client.Dial(t, o.rabbit.URL()).Holds("unread", "a", "b", "c")
	t.Logf("%d orders", o.published.Load())
}
