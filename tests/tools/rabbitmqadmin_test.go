//go:build external && linux

package tools

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/tests/internal/client"
	"github.com/warrenmq/warren/tests/internal/rabbit"
)

// adminScript runs rabbitmqadmin in the vhost "script". No argument of a command holds a space.
type adminScript struct {
	t      *testing.T
	prefix []string
}

func driveWithRabbitmqadmin(t *testing.T, b broker, release rabbit.Release) {
	address, err := url.Parse(b.HTTPURL())
	must(t, err)
	settings := filepath.Join(t.TempDir(), "empty.conf") // In place of the user's own.
	must(t, os.WriteFile(settings, nil, 0o600))
	s := adminScript{t, []string{release.AdminScript(t), "-c", settings, "-H", address.Hostname(), "-P", address.Port(), "-V", "script"}}
	s.declareAll()
	s.passMessages()
	s.watchAndClose(client.Dial(t, amqpURL(b, "carol", "secret", "script")))
	s.exportAndImport()
	s.deleteAll()
}

func (s adminScript) try(args ...string) (string, error) {
	var complaint bytes.Buffer
	cmd := exec.Command("python3", slices.Concat(s.prefix, args)...)
	cmd.Stderr = &complaint
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("rabbitmqadmin %q: %w: %s%s", args, err, out, &complaint)
	}
	return string(out), nil
}

func (s adminScript) run(command string) string {
	s.t.Helper()
	out, err := s.try(strings.Fields(command)...)
	must(s.t, err)
	return out
}

func (s adminScript) prints(command, want string) {
	s.t.Helper()
	client.Await(s.t, fmt.Sprintf("%q from %s", want, command), func() (string, bool) {
		out := s.run(command)
		return out, strings.Contains(strings.Join(strings.Fields(out), " "), want)
	})
}

func (s adminScript) refuses(command, want string) {
	s.t.Helper()
	if _, err := s.try(strings.Fields(command)...); err == nil || !strings.Contains(err.Error(), want) {
		s.t.Errorf("%s: got %v, want an error with %q", command, err, want)
	}
}

func (s adminScript) declareAll() {
	for _, step := range []struct{ declare, list, row string }{
		{"vhost name=script", "vhosts name", "| script |"},
		{"user name=carol password=secret tags=monitoring", "users name tags", "| carol | monitoring |"},
		{"permission vhost=script user=carol configure=^c write=.* read=.*", "permissions user configure", "| carol | ^c |"},
		{"exchange name=events type=topic", "exchanges", "| events | topic |"},
		{`queue name=jobs arguments={"x-max-length":9}`, "queues name arguments.x-max-length", "| jobs | 9 |"},
		{"queue name=safe queue_type=quorum", "queues name type", "| safe | quorum |"},
		{"binding source=events destination=jobs routing_key=job.*", "bindings", "| events | jobs | job.* |"},
		{`policy name=ttl pattern=^jobs definition={"message-ttl":600000} apply-to=queues`, "policies name pattern", "| ttl | ^jobs |"},
		{`operator_policy name=cap pattern=.* definition={"max-length":99} apply-to=queues`, "operator_policies", `{"max-length": 99}`},
		{"vhost_limit vhost=script name=max-queues value=7", "vhost_limits", `{"max-queues": 7}`},
		{`parameter component=vhost-limits name=limits value={"max-queues":8}`, "vhost_limits", `{"max-queues": 8}`},
	} {
		s.run("declare " + step.declare)
		s.prints("list "+step.list, step.row)
	}
	s.refuses("declare exchange name=events type=fanout", "inequivalent arg 'type'")
	s.refuses("-p wrong list queues", "Access refused")
}

func (s adminScript) passMessages() {
	s.prints(`publish exchange=events routing_key=job.1 payload=héllo properties={"headers":{"n":1}}`, "Message published")
	s.prints("publish routing_key=jobs payload=/wA= payload_encoding=base64", "Message published")
	s.prints("publish routing_key=nowhere payload=lost", "NOT routed")
	s.prints("list queues", "| jobs | 2 |")
	s.prints("get queue=jobs", "| job.1 | events | 1 | héllo | 6 | string |")
	s.prints("get queue=jobs count=2", "| /wA= | 2 | base64 |")
	s.run("get queue=jobs ackmode=ack_requeue_false")
	s.prints("list queues", "| jobs | 1 |")
	s.run("purge queue name=jobs")
	s.prints("get queue=jobs", "No items")
}

func (s adminScript) watchAndClose(c *client.Client) {
	c.Subscribe("jobs", "worker", nil)
	s.prints("list consumers consumer_tag queue.name", "| worker | jobs |")
	s.prints("list channels", "| carol |")
	s.prints("list connections", "| carol | 1 |")
	s.prints("list nodes", "| disc |")
	s.prints("show overview", "| 4.")
	s.prints("-f long -d 3 list queues", "name: jobs")
	s.prints("-f tsv -S name -R list queues name", "safe jobs")

	var connections []struct{ Name, User string }
	must(s.t, json.Unmarshal([]byte(s.run("-f raw_json list connections name user")), &connections))
	closed := c.Conn.NotifyClose(make(chan *amqp.Error, 1))
	for _, connection := range connections {
		if connection.User == "carol" {
			_, err := s.try("close", "connection", "name="+connection.Name)
			must(s.t, err)
		}
	}
	client.Equal(s.t, "the code of the close", client.Receive(s.t, closed).Code, amqp.ConnectionForced)
}

func (s adminScript) exportAndImport() {
	file := filepath.Join(s.t.TempDir(), "definitions.json")
	_, err := s.try("export", file)
	must(s.t, err)
	s.run("delete queue name=jobs")
	s.refuses("get queue=jobs", "Not found")
	_, err = s.try("import", file)
	must(s.t, err)
	s.prints("list bindings", "| events | jobs | job.* |")
}

func (s adminScript) deleteAll() {
	for _, object := range []string{
		"binding source=events destination_type=queue destination=jobs properties_key=job.%2A",
		"policy name=ttl", "operator_policy name=cap", "exchange name=events", "queue name=safe",
		"permission vhost=script user=carol", "user name=carol",
	} {
		s.run("delete " + object)
		s.refuses("delete "+object, "Not found")
	}
	s.run("delete vhost_limit vhost=script name=max-queues")
	s.run("delete vhost name=script")
	s.refuses("list queues", "Not found")
}
