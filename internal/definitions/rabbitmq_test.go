package definitions

import (
	"crypto/md5"
	"encoding/base64"
	"strings"
	"testing"

	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/meta"
)

func TestAnOldExportsHashesAreMD5(t *testing.T) {
	digest := md5.Sum([]byte("NaClsesame"))
	users := `"users": [{"name": "old", "password_hash": "` + base64.StdEncoding.EncodeToString(append([]byte("NaCl"), digest[:]...)) + `"},
		{"name": "plain", "password": "sesame"}]`
	b := imported(t, `{`+users+`, "rabbit_version": "3.5.6"}`)
	equal(t, "logins", []bool{logsIn(b, "old", "sesame"), logsIn(b, "old", "other"), logsIn(b, "plain", "sesame")}, []bool{true, false, true})
	equal(t, "with a later version", Skipped([]byte(`{`+users+`, "rabbit_version": "3.6.0"}`), ""),
		[]string{`line 1: user "old" cannot log in by password: its hash has the wrong length for its hashing_algorithm`})
}

func TestAUsersOlderFields(t *testing.T) {
	b := imported(t, `{"users": [{"name": "u", "administrator": true, "permissions": {"/": {"configure": "c", "write": "w", "read": "r"}}}]}`)
	equal(t, "tags", b.Definitions.Lookup(meta.UserKey("u")).(*meta.User).Tags, []string{"administrator"})
	want := &meta.Permission{VHost: "/", User: "u", Configure: "c", Write: "w", Read: "r"}
	equal[meta.Entity](t, "permission", b.Definitions.Lookup(want.Key()), want)
}

func TestAnImportKeepsAUsersLimits(t *testing.T) {
	b := imported(t, library)
	must(t, Import(b, []byte(`{"users": [{"name": "desk", "password": "new", "limits": {}}]}`), "", quiet))
	equal(t, "limits", b.Definitions.Lookup(meta.UserKey("desk")).(*meta.User).Limits, message.Table{{Name: "max-channels", Value: message.Int64(7)}})
}

func TestAnImportStaysWithinAVHostsQueueLimit(t *testing.T) {
	const two = `"queues": [{"vhost": "v", "name": "a"}, {"vhost": "v", "name": "b"}]`
	// A vhost may be above a limit that was lowered, and its export must still load.
	b := imported(t, `{"vhosts": [{"name": "v", "limits": {"max-queues": 1}}], `+two+`}`)
	must(t, Import(b, []byte(`{`+two+`}`), "", quiet))
	if err := Import(b, []byte(`{"queues": [{"vhost": "v", "name": "c"}]}`), "", quiet); err == nil || !strings.Contains(err.Error(), "queue limit") {
		t.Errorf("got %v", err)
	}
}

func TestAQueueOfTheTypeUndefinedHasTheDefaultType(t *testing.T) {
	b := imported(t, `{"vhosts": [{"name": "v", "default_queue_type": "quorum"}], "queues": [
		{"vhost": "v", "name": "default", "arguments": {"x-queue-type": "undefined"}},
		{"vhost": "v", "name": "typed", "type": "classic", "arguments": {"x-queue-type": "undefined"}}]}`)
	for name, want := range map[string]string{"default": "quorum", "typed": "classic"} {
		equal(t, name, b.Definitions.Lookup(meta.QueueKey("v", name)).(*meta.Queue).Type, want)
	}
}

func TestBindingsOfTheDefaultExchangeAreSkipped(t *testing.T) {
	const file = `{"queues": [{"vhost": "/", "name": "q"}], "bindings": [
		{"vhost": "/", "source": "", "destination": "q", "destination_type": "queue", "routing_key": "q"},
		{"vhost": "/", "source": "", "destination": "q", "destination_type": "queue", "routing_key": "other"},
		{"vhost": "/", "source": "amq.direct", "destination": "", "destination_type": "exchange"}]}`
	equal(t, "bindings", len(imported(t, file).Definitions.List(meta.KindBinding)), 0)
	equal(t, "skipped", len(Skipped([]byte(file), "")), 2)
}

func TestARestoreKeepsAPatternThatIsNowRefused(t *testing.T) {
	const file = `{"users": [{"name": "u"}], "permissions": [{"vhost": "/", "user": "u", "configure": "(?<!a+)b", "write": "", "read": ""}],
		"policies": [{"vhost": "/", "name": "p", "pattern": "(?<!a+)b", "definition": {"max-length": 1}}]}`
	b := newBroker(t)
	equal(t, "an import is refused", Import(b, []byte(file), "", quiet) != nil, true)
	must(t, Restore(b, []byte(file), quiet))
	equal(t, "reported patterns", len(b.Definitions.RefusedPatterns()), 2)
}
