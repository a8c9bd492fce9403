package server

import (
	"net/http"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/internal/auth"
)

const guestsDefinitions = `{"vhosts": [{"name": "/"}],
	"users": [{"name": "guest", "password": "guest", "tags": "administrator"}, {"name": "alice", "password": "secret"}],
	"permissions": [{"user": "alice", "vhost": "/", "configure": ".*", "write": ".*", "read": ".*"}]}`

func (n *node) contains(path string, parts ...string) {
	n.t.Helper()
	body := n.expect("GET", path, "", 200)
	for _, part := range parts {
		if !strings.Contains(body, part) {
			n.t.Errorf("%s has no %s: %s", path, part, body)
		}
	}
}

func TestUnchangedDefinitionsKeepARotatedPassword(t *testing.T) {
	const settings = "load_definitions = $(DIR)/d.json\ndefinitions.skip_if_unchanged = true\n"
	n := newNode(t)
	n.write("d.json", []byte(guestsDefinitions))
	n.start(settings).expect("PUT", "users/alice", `{"password": "rotated", "tags": ""}`, 204)
	if export := n.expect("GET", "definitions", "", 200); strings.Contains(export, "imported_definition") {
		t.Errorf("the hash is exported: %s", export)
	}
	n.stop()
	n.start(settings)
	wantError(t, login(n.dial("amqp", nil), alice), "403")
	must(t, login(n.dial("amqp", nil), &amqp.PlainAuth{Username: "alice", Password: "rotated"}))
	n.stop()
	n.write("d.json", []byte(guestsDefinitions+"\n"))
	must(t, login(n.start(settings).dial("amqp", nil), alice))
}

const defaultsSettings = `default_users.ops.vhost_pattern = ^t(?!est)
default_users.ops.password = pa#ss
default_users.ops.tags = monitoring, management
default_users.ops.read = ^r
default_users.ops.configure =
default_limits.vhosts.b.max_queues = 9
default_limits.vhosts.a.pattern = ^t
default_limits.vhosts.a.max_queues = 1
default_limits.vhosts.a.max_connections = 2
default_policies.operator.cap.vhost_pattern = ^t
default_policies.operator.cap.queue_pattern = ^q
default_policies.operator.cap.expires = 1d
default_policies.operator.cap.message_ttl = 1h30m
default_policies.operator.cap.max_length_bytes = 1MB
default_policies.operator.cap.classic_queues.ha_mode = exactly
default_policies.operator.cap.classic_queues.ha_params = 3
`

func TestNewVHostsGetTheirDefaults(t *testing.T) {
	n := newNode(t).start(defaultsSettings)
	n.contains("vhost-limits/%2F", `{"max-queues":9}`)
	n.expect("PUT", "vhosts/test", "", 201)
	n.expect("GET", "users/ops", "", 404)
	n.expect("PUT", "vhosts/t1", "", 201)
	n.contains("vhost-limits/t1", `{"max-connections":2,"max-queues":1}`)
	n.contains("operator-policies/t1/cap", `"pattern":"^q","apply-to":"all"`,
		`{"expires":86400000,"ha-mode":"exactly","ha-params":3,"max-length-bytes":1048576,"message-ttl":5400000}`)
	n.contains("users/ops", `["monitoring","management"]`)
	n.contains("permissions/t1/ops", `"configure":"","write":".*","read":"^r"`)
	_, err := n.broker.Users.Authenticate(auth.Credentials{User: "ops", Password: "pa#ss"})
	must(t, err)

	// Neither a vhost that exists nor a user who does is changed, and an import's own entries win.
	n.expect("PUT", "users/ops", `{"password": "rotated", "tags": ""}`, 204)
	n.expect("DELETE", "operator-policies/t1/cap", "", 204)
	n.expect("POST", "definitions", `{"vhosts": [{"name": "t1"}, {"name": "t2", "limits": {"max-queues": 5}}]}`, 204)
	n.expect("GET", "operator-policies/t1/cap", "", 404)
	n.contains("operator-policies/t2/cap", "expires")
	n.contains("vhost-limits/t2", `{"max-queues":5}`)
	_, err = n.broker.Users.Authenticate(auth.Credentials{User: "ops", Password: "rotated"})
	must(t, err)
}

func TestADefaultPolicyIsCheckedAtBoot(t *testing.T) {
	const settings = "default_policies.operator.p.vhost_pattern = later\ndefault_policies.operator.p.classic_queues.ha_mode = exactly"
	wantError(t, newNode(t).tryStart(settings), "default_policies.operator.p: ")
}

func TestLimitsOfTheWholeCluster(t *testing.T) {
	n := newNode(t).start("cluster_queue_limit = 2\ncluster_exchange_limit = 15\nvhost_max = 2\nruntime_parameters.limits.federation-upstream = 1\n")
	const upstream = `{"value": {"uri": "amqp:///second"}}`
	n.expect("PUT", "vhosts/second", "", 201)
	for _, c := range []struct{ first, second, body, section, refusal string }{
		{"vhosts/second", "vhosts/third", "", `"vhosts": [{"name": "x"}]`, "vhost limit of 2 is reached"},
		{"exchanges/%2F/a", "exchanges/second/b", "", `"exchanges": [{"vhost": "/", "name": "x", "type": "topic"}]`, "exchange limit of 15 is reached"},
		{"parameters/federation-upstream/%2F/a", "parameters/federation-upstream/second/b", upstream,
			`"parameters": [{"vhost": "/", "component": "federation-upstream", "name": "x", "value": {"uri": "amqp:///second"}}]`, "is limited to 1"},
	} {
		if c.first != "vhosts/second" {
			n.expect("PUT", c.first, c.body, 201)
		}
		n.expect("PUT", c.first, c.body, 204)
		for _, answer := range []string{n.expect("PUT", c.second, c.body, 400), n.expect("POST", "definitions", "{"+c.section+"}", 400)} {
			if !strings.Contains(answer, c.refusal) {
				t.Errorf("got %s, want %q", answer, c.refusal)
			}
		}
	}
	n.expect("PUT", "queues/second/a", "", 201)
	n.expect("POST", "definitions", `{"queues": [{"vhost": "/", "name": "b"}, {"vhost": "/", "name": "c"}]}`, 400)
	_, channel := n.confirmingChannel()
	declareDurable(t, channel, "b", nil)
	_, err := channel.QueueDeclare("c", true, false, false, false, nil)
	wantError(t, err, "cannot declare queue 'c': queue limit in cluster (2) is reached")
}

func TestLimitsOfANode(t *testing.T) {
	n := newNode(t).start("channel_max_per_node = 1\nranch_connection_max = 2\nconnection_max = 5\n")
	n.confirmingChannel()
	second, err := open(n.dial("amqp", nil), guest)
	must(t, err)
	if login(n.dial("amqp", nil), guest) == nil {
		t.Error("a third connection was accepted")
	}
	_, err = second.Channel()
	wantError(t, err, "maximum allowed limit of (1)")
}

func TestRabbitMQsVariablesNameTheFirstUser(t *testing.T) {
	n := newNode(t)
	n.environment = []string{"RABBITMQ_DEFAULT_USER=store", "RABBITMQ_DEFAULT_PASS=sesame", "RABBITMQ_DEFAULT_VHOST=till"}
	n.start("default_user = other")
	connection, err := amqp.Dial("amqp://store:sesame@" + n.address("amqp") + "/till")
	must(t, err)
	must(t, connection.Close())
	wantError(t, login(n.dial("amqp", nil), guest), "403")
}

func TestAFirstUserWhosePasswordWasNotChosenStaysOnLoopback(t *testing.T) {
	remote := auth.Credentials{User: "admin", Password: "guest"}
	for settings, admitted := range map[string]bool{"": false, "default_pass = guest": true, "loopback_users = none": true} {
		n := newNode(t).start("default_user = admin\n" + settings)
		must(t, login(n.dial("amqp", nil), &amqp.PlainAuth{Username: "admin", Password: "guest"}))
		if _, err := n.broker.Users.Authenticate(remote); (err == nil) != admitted {
			t.Errorf("%q: got %v", settings, err)
		}
	}
}

func TestHTTPSettingsThatProtect(t *testing.T) {
	n := newNode(t).start("management.hsts.policy = max-age=31536000; includeSubDomains\nmanagement.csp.policy = img-src 'none'\n" +
		"management.headers.frame_options = DENY\nmanagement.http.max_body_size = 100\nmanagement.login_session_timeout = 5\n")
	for _, path := range []string{"/", "/api/overview"} {
		response, err := http.Get("http://" + n.address("http") + path)
		must(t, err)
		must(t, response.Body.Close())
		header := response.Header
		policies := header.Values("Content-Security-Policy")
		if header.Get("Strict-Transport-Security") != "max-age=31536000; includeSubDomains" || header.Get("X-Frame-Options") != "DENY" ||
			len(policies) != 2 || policies[0] != "img-src 'none'" {
			t.Errorf("%s has the headers %v", path, header)
		}
	}
	n.expect("POST", "definitions", "{}"+strings.Repeat(" ", 100), 413)
	n.contains("whoami", `"login_session_timeout":5`)
}

func TestAProtectedVHostIsNotDeleted(t *testing.T) {
	n := newNode(t).start("")
	n.expect("POST", "definitions", `{"vhosts": [{"name": "books", "metadata": {"protected_from_deletion": true}}]}`, 204)
	n.expect("PUT", "vhosts/books", `{"description": "edited"}`, 204)
	n.expect("POST", "definitions", `{"vhosts": [{"name": "books"}]}`, 204)
	n.stop()
	n.start("").contains("definitions", `"protected_from_deletion":true`)
	n.expect("DELETE", "vhosts/books", "", 412)
	n.expect("DELETE", "vhosts/books/deletion/protection", "", 204)
	n.contains("vhosts/books", `"protected_from_deletion":false`)
	n.expect("POST", "vhosts/books/deletion/protection", "", 204)
	n.expect("DELETE", "vhosts/books", "", 412)
	n.expect("POST", "definitions", `{"vhosts": [{"name": "books", "metadata": {"protected_from_deletion": false}}]}`, 204)
	n.expect("DELETE", "vhosts/books", "", 204)
	n.expect("POST", "vhosts/books/deletion/protection", "", 404)
}

func TestABackupComesBackAsItWas(t *testing.T) {
	source := newNode(t).start("")
	source.expect("PUT", "vhosts/saved", "", 201)
	target := newNode(t).start("vhost_max = 1\ndefault_policies.operator.cap.max_length = 1\n")
	target.expect("POST", "backup", source.expect("GET", "backup", "", 200), 200)
	target.expect("GET", "vhosts/saved", "", 200)
	target.expect("GET", "operator-policies/saved/cap", "", 404)
}
