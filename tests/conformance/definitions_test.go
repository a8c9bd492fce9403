package conformance

import (
	"crypto/sha256"
	"maps"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/tests/internal/client"
)

// exported returns the entries of a section of the export that are in the vhost.
func (v *tenant) exported(section string) (entries []object) {
	v.t.Helper()
	all, _ := v.api.Get(client.Path("definitions"))[section].([]any)
	for _, item := range all {
		if entry, _ := item.(object); entry["vhost"] == v.vhost {
			entries = append(entries, entry)
		}
	}
	return entries
}

func TestImportedDefinitionsWorkAndExportAgain(t *testing.T) {
	v := beginTenant(t)
	user := v.userName()
	in := func(entry object) []object { return []object{merged(entry, object{"vhost": v.vhost})} }
	sections := map[string][]object{
		"queues":    in(object{"name": "q", "durable": true, "auto_delete": false, "arguments": object{"x-queue-type": classic, "x-max-length": 3.0}}),
		"exchanges": in(object{"name": "x", "type": "topic", "durable": true, "auto_delete": false, "internal": false, "arguments": object{}}),
		"bindings":  in(object{"source": "x", "destination": "q", "destination_type": "queue", "routing_key": "a.#", "arguments": object{}}),
		"policies":  in(object{"name": "p", "pattern": "^q$", "apply-to": "queues", "priority": 1.0, "definition": object{"max-length": 2.0}}),
	}
	definitions := maps.Clone(sections)
	definitions["users"] = []object{{"name": user, "password_hash": saltedHash(sha256.New()), "hashing_algorithm": "rabbit_password_hashing_sha256", "tags": []string{}}}
	definitions["permissions"] = in(object{"user": user, "configure": ".*", "write": ".*", "read": ".*"})
	for range 2 {
		v.api.Expect(204, "POST", client.Path("definitions"), definitions)
	}

	c := client.Dial(t, v.urlAs(user))
	c.Declare("q", amqp.Table{"x-max-length": 3})
	for _, key := range []string{"a.1", "a.2", "a.3", "b"} {
		c.Send("x", key, client.Text(key))
	}
	c.Holds("q", "a.2", "a.3")
	for section, want := range sections {
		got := v.exported(section)
		if len(got) != 1 {
			t.Fatalf("exported %s are %v, want %v", section, got, want)
		}
		expectFields(t, got[0], want[0])
	}
}

func TestInvalidDefinitionsAreRefused(t *testing.T) {
	v := beginTenant(t)
	expectError(t, v.api, 400, "POST", client.Path("definitions"),
		object{"policies": []object{{"vhost": v.vhost, "name": "p", "pattern": "", "definition": object{"colour": "red"}}}},
		object{"error": "bad_request"})
}
