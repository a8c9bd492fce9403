package definitions

import (
	"encoding/binary"
	"errors"
	"strings"
	"testing"
)

// FuzzImport checks that a refusal changes nothing, and that an import can be repeated, exported and imported elsewhere.
func FuzzImport(f *testing.F) {
	for _, text := range []string{
		library,
		inUTF16(binary.BigEndian, `{"vhosts": [{"name": "\udbff\udfff", "tags": "a"}]}`),
		`{"queues": [{"vhost": "/", "name": "q", "type": "quorum", "arguments": {"a": [1e3, null, {"b": true}]}}]}`,
		`{"queues": [{"vhost": "/", "name": "q"}], "exchanges": [{"vhost": "/", "name": "x", "type": "headers", "durable": true}],
		  "bindings": [{"vhost": "/", "source": "x", "destination": "q", "destination_type": "queue", "routing_key": "", "arguments": {"n": 1}}]}`,
		`{"users": [{"name": "u", "password_hash": "", "tags": ["management"], "limits": {"max-connections": 1}}],
		  "permissions": [{"user": "u", "vhost": "/", "configure": "^a", "write": "", "read": ".*"}],
		  "topic_permissions": [{"user": "u", "vhost": "/", "exchange": "amq.topic", "write": "", "read": ".*"}]}`,
		`{"policies": [{"vhost": "/", "name": "p", "pattern": "^q", "apply-to": "queues", "priority": 1, "definition": {"ha-mode": "exactly", "ha-params": 2}}]}`,
		`{"parameters": [{"vhost": "/", "component": "vhost-limits", "name": "limits", "value": {"max-queues": 1}},
		  {"vhost": "/", "component": "other", "name": "n", "value": []}], "global_parameters": [{"name": "cluster_name", "value": "c"}], "unknown": []}`,
		`{"queues": [{"vhost": "missing", "name": "q"}], "vhosts": [{"name": "v"}]}`,
		`{"queues": [{"name": 1}]}`,
		"{\n\"queues\": [,]}",
	} {
		f.Add([]byte(text), false)
		f.Add([]byte(text), true)
	}
	f.Fuzz(func(t *testing.T, data []byte, intoVHost bool) {
		vhost := ""
		if intoVHost {
			vhost = "/"
		}
		if err := new(batch).read("f.json", data, vhost); err != nil {
			if !strings.Contains(err.Error(), "f.json") {
				t.Fatalf("the error does not name the file: %v", err)
			}
			return // It has not come near a broker.
		}
		b := newBroker(t)
		before := exported(t, b, "")
		if err := Import(b, data, vhost, quiet); err != nil {
			if _, refused := errors.AsType[RefusedError](err); !refused {
				t.Errorf("a fault in the definitions is not a refusal: %v", err)
			}
			equal(t, "the export after a refusal", exported(t, b, ""), before)
			return
		}
		first := exported(t, b, "")
		equal(t, "the export of the export", exported(t, imported(t, first), ""), first)
		must(t, Import(b, []byte(first), "", quiet))
		equal(t, "the export after a repeat", exported(t, b, ""), first)
		must(t, Import(b, data, vhost, quiet))
	})
}
