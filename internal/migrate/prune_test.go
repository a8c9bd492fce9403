package migrate

import (
	"encoding/json"
	"slices"
	"testing"
)

func TestAPermissionIsLeftOutWithTheTopicPermissionThatNarrowsIt(t *testing.T) {
	var export map[string]json.RawMessage
	must(t, json.Unmarshal([]byte(`{"vhosts": [{"name": "v"}, {"name": "w"}], "users": [{"name": "app"}],
		"permissions": [{"user": "app", "vhost": "v", "configure": "", "write": ".*", "read": ".*"},
			{"user": "app", "vhost": "w", "configure": "", "write": ".*", "read": ".*"}],
		"topic_permissions": [{"user": "app", "vhost": "v", "exchange": "amq.topic", "write": "^(a)?(?(1)b|c)", "read": ""}]}`), &export))
	entries, err := decode(export)
	must(t, err)
	p := &Plan{entries: entries}
	must(t, p.rehearse())
	var kept []string
	for _, e := range p.entries {
		kept = append(kept, e.String())
	}
	if want := []string{"vhost 'v'", "vhost 'w'", "user 'app'", "permissions of 'app' in vhost 'w'"}; !slices.Equal(kept, want) {
		t.Errorf("kept %q, want %q", kept, want)
	}
}
