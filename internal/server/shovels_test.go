package server

import (
	"strings"
	"testing"

	"github.com/warrenmq/warren/internal/config"
	"github.com/warrenmq/warren/internal/message"
)

const plainShovel = "shovel.a.src-uri = amqp://\nshovel.a.src-queue = q\nshovel.a.dest-uri = amqp://u:s3cret@far\n"

// checked does what serve --check does with a file.
func checked(t *testing.T, content string, environment ...string) (*config.Config, error) {
	c, err := config.Load(config.Sources{Path: newNode(t).write("f.conf", []byte(content)), Environment: environment})
	if err != nil {
		return nil, err
	}
	return c, Check(c)
}

func TestStaticShovel(t *testing.T) {
	c, err := checked(t, `default_vhost = shop
link_allowed_hosts = far, near:5673, 10.1.2.3/8, [::1]
shovel.topology.predeclared = false
shovel.v1\.orders.src_uri = amqp://
shovel.v1\.orders.src-queue = old
shovel.v1\.orders.src-queue = 2024 # The last line wins.
shovel.v1\.orders.dest-uri.1 = amqp://u:$(PASS)@far, amqp://near:5673/x
shovel.v1\.orders.dest-uri.2 = amqp://10.0.0.1
shovel.v1\.orders.dest-queue-args.x-max-length = 5
shovel.v1\.orders.dest-queue-args.x-single-active-consumer = true
shovel.v1\.orders.dest-queue-args.x-dead-letter-routing-key = 7
shovel.v1\.orders.dest-queue-args.note = "5"
shovel.v1\.orders.dest-publish-properties.app_id = 12
`, "PASS=s3cret,x")
	must(t, err)
	for _, line := range []string{"link_allowed_hosts = far, near:5673, 10.0.0.0/8, ::1", `shovel.v1\.orders.vhost = shop`, `shovel.v1\.orders.src-queue = 2024`,
		`shovel.v1\.orders.dest-uri.1 = amqp://far:5672`, `shovel.v1\.orders.dest-uri.2 = amqp://near:5673/x`, `shovel.v1\.orders.dest-uri.3 = amqp://10.0.0.1:5672`} {
		if !strings.Contains(Describe(c), line+"\n") {
			t.Errorf("no line %q in:\n%s", line, Describe(c))
		}
	}
	if strings.Contains(Describe(c), "s3cret") || len(c.Links.Static) != 1 || c.Links.Static[0].Name != "v1.orders" || len(c.Warnings) != 1 {
		t.Fatalf("warnings %q in:\n%s", c.Warnings, Describe(c))
	}
	want := message.Nested(message.Table{
		{Name: "x-max-length", Value: message.Int64(5)}, {Name: "x-single-active-consumer", Value: message.Bool(true)},
		{Name: "x-dead-letter-routing-key", Value: message.String("7")}, {Name: "note", Value: message.String("5")},
	})
	if got, _ := c.Links.Static[0].Definition.Get("dest-queue-args"); !got.Equal(want) {
		t.Errorf("the arguments are %s", got)
	}
}

func TestMistakesInStaticShovels(t *testing.T) {
	for line, want := range map[string]string{
		"shovel.a.ack-mode = soon":                      "f.conf:4: shovel.a: ack-mode: want one of",
		"shovel.a.dest-queu = q":                        `f.conf:4: shovel.a: unknown key "dest-queu" (did you mean dest-queue?)`,
		"shovel.a.dest-url = amqp://u:s3cret@far":       "did you mean dest-uri?",
		"shovel.a.dest-uri = amqp://u:s3cret#x@far":     "f.conf:4: shovel.a: dest-uri: it is not a URI: percent-encode",
		"shovel.a.dest-uri = amqp://u:$(s3cret)@far":    "a variable that is not set",
		"shovel.a.dest-queue-args = quorum":             "dest-queue-args: want a table",
		"shovel.b.src-queue = q":                        "f.conf:4: shovel.b: src-uri: it is required",
		"shovel..src-queue = q":                         "want shovel.NAME.KEY",
		"link_allowed_hosts = near":                     "f.conf:3: shovel.a: dest-uri: far:5672 is not among the hosts",
		"link_allowed_hosts = amqp://far":               "link_allowed_hosts: want",
		"link_allowed_hosts = *.example.com":            "link_allowed_hosts: want HOST",
		"shovel.a.dest-publish-properties.priority = x": "dest-publish-properties: priority: want",
	} {
		if _, err := checked(t, plainShovel+line); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "s3cret") {
			t.Errorf("%s: got %v, want %q", line, err, want)
		}
	}
}
