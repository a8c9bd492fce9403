package admin

import (
	"encoding/json"
	"net/url"
	"strings"
	"testing"

	"github.com/warrenmq/warren/internal/broker"
)

func permitting(configure string) string {
	body, _ := json.Marshal(map[string]string{"configure": configure, "write": ".*", "read": ".*"})
	return string(body)
}

func TestPermissionPatternsMeanWhatTheyDoInRabbitMQ(t *testing.T) {
	for _, c := range []struct{ pattern, allowed, refused string }{
		{`^(?!\Qsecret.\E).*`, "open.x", "secret.x"},
		{`^app\.[a-z]++$`, "app.x", "app.1"},
		{`^(?![[:digit:]]\h)`, "1h", "1 x"},
		{`^..$`, "é", "éé"},
		{`^(?!.{4})`, "abc", "éé"},
		{`(?i)^k$`, "K", "\u212a"},
		{`^[a-c-[b]]$`, "b]", "a"},
	} {
		a := newAPI(t, broker.Options{})
		a.play("administrator", step{"PUT permissions/%2F/management", permitting(c.pattern), 204, ""})
		a.play("management",
			step{"PUT queues/%2F/" + url.PathEscape(c.allowed), "", 201, ""},
			step{"PUT queues/%2F/" + url.PathEscape(c.refused), "", 401, ""})
	}
}

func TestAPatternThatCannotBeMatchedFaithfullyIsRefusedWhenSet(t *testing.T) {
	newAPI(t, broker.Options{}).play("administrator",
		step{"PUT permissions/%2F/management", permitting(`^(a)?(?(1)b|c)`), 400, "conditional"},
		step{"PUT permissions/%2F/management", permitting(`(?<!a+)b`), 400, "fixed length"},
		step{"PUT topic-permissions/%2F/management", `{"exchange": "x", "write": "\\u0041", "read": ""}`, 400, `\\u`},
		step{"PUT topic-permissions/%2F/management", `{"exchange": "x", "write": "[{username}-a]", "read": ""}`, 400, "out of order"},
		step{"PUT policies/%2F/p", `{"pattern": "\\x{100}", "definition": {"max-length": 1}}`, 400, "byte"},
		step{"GET queues?use_regex=true&name=" + url.QueryEscape(`(a(?1)?)`), "", 400, "recursion"})
}

func TestAListIsFilteredByALookAhead(t *testing.T) {
	a := newAPI(t, broker.Options{})
	a.play("administrator", step{"PUT permissions/%2F/management", permitting(".*"), 204, ""})
	a.play("management",
		step{"PUT queues/%2F/jobs", "", 201, ""},
		step{"PUT queues/%2F/jobs.dead", "", 201, ""},
		step{"GET queues/%2F?page=1&columns=name&use_regex=true&name=" + url.QueryEscape(`^JOBS(?!\.dead)`), "", 200, `"items":[{"name":"jobs"}]`},
		step{"PUT queues/%2F/" + strings.Repeat("a", 100), "", 201, ""},
		step{"GET queues/%2F?use_regex=true&name=" + url.QueryEscape(`^(?=(a|aa)+b)`), "", 400, "too long"})
}
