package admin

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/warrenmq/warren/internal/auth"
	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/meta"
	"github.com/warrenmq/warren/internal/vfs/simfs"
)

func TestPagingFiltersSortingAndColumns(t *testing.T) {
	a := newOpenAPI(t)
	for name, depth := range map[string]int{"a.1": 10, "ab1": 2, "B": 0, "c": 2} {
		a.play("guest", step{"PUT queues/%2F/" + name, fmt.Sprintf(`{"arguments": {"x-max-length": %d}}`, 100-depth), 201, ""})
		a.enqueue(name, depth)
	}
	for query, want := range map[string]string{
		"":                                     "B a.1 ab1 c",
		"name=b":                               "B ab1",
		"name=a.1":                             "a.1",
		"name=^A.1$&use_regex=true":            "a.1 ab1",
		"sort=messages":                        "B ab1 c a.1",
		"sort=messages&sort_reverse=true":      "a.1 c ab1 B",
		"sort=message_stats.publish":           "B ab1 c a.1",
		"sort=arguments.x-max-length":          "a.1 ab1 c B",
		"sort=durable,policy,no.such,messages": "B ab1 c a.1",
	} {
		a.play("guest", step{"GET queues?columns=name&" + query, "", 200, `[{"name":"` + strings.ReplaceAll(want, " ", `"},{"name":"`) + `"}]`})
	}
	a.play("guest",
		step{"GET queues?columns=name&page=2&page_size=3", "", 200,
			`{"items":[{"name":"c"}],"page":2,"page_size":3,"page_count":2,"item_count":1,"filtered_count":4,"total_count":4}`},
		step{"GET queues?page=1&name=z", "", 200, `{"items":[],"page":1,"page_size":100,"page_count":0,"item_count":0,"filtered_count":0,"total_count":4}`},
		step{"GET queues?page=9223372036854775807", "", 400, "page_out_of_range"},
		step{"GET queues?page=0", "", 400, "invalid_pagination_parameters"},
		step{"GET queues?page=1&page_size=501", "", 400, "invalid_pagination_parameters"},
		step{"GET queues?name=(&use_regex=true", "", 400, "a ) is missing"},
		step{"GET queues?sort=a,b,c,d,e,f,g,h,i", "", 400, "more than 8"},
		step{"GET queues?columns=" + strings.Repeat("c", maxColumnBytes+1), "", 400, "longer than"},
		step{"GET queues/%2F/c?columns=name,no.such,arguments.x-max-length,idle", "", 200, `{"arguments":{"x-max-length":98},"name":"c"}`},
		step{"GET queues/%2F/c?columns=arguments.x-max-length,arguments", "", 200, `{"arguments":{"x-max-length":98,"x-queue-type":"classic"}}`},
		step{"GET queues/%2F/c?disable_stats=true", "", 200, `"exclusive":false,"name":"c","node"`},
		step{"GET queues/%2F/c?disable_stats=true&enable_queue_totals=true", "", 200, `"messages":2,"messages_ready":2,"messages_unacknowledged":0,"name"`},
		step{"GET queues/%2F/B?columns=messages_details,messages_ready_details.rate", "", 200, `{"messages_details":{"rate":0.0},"messages_ready_details":{"rate":0.0}}`},
		step{"GET overview?columns=exchange_types.name", "", 200, `{"exchange_types":[{"name":"direct"},`},
		step{"GET users?page=1&name=gue&columns=name,tags", "", 200, `"items":[{"name":"guest","tags":["administrator"]}]`},
		step{"GET policies?columns=definition.ha-mode", "", 200, `[{"definition":{"ha-mode":"all"}}]`},
	)
}

func TestAQueueWithoutStatsHasItsPolicies(t *testing.T) {
	a := newAPI(t, broker.Options{})
	a.play("guest",
		step{"PUT permissions/other/guest", `{"configure": ".*", "write": ".*", "read": ".*"}`, 201, ""},
		step{"PUT queues/other/q", `{"durable": true}`, 201, ""},
	)
	for _, line := range []string{"GET queues?disable_stats=true", "GET queues/other/q?disable_stats=true&enable_queue_totals=true"} {
		a.play("guest", step{line, "", 200, `"operator_policy":"cap","policy":"mirror"`}, step{line, "", 200, `"effective_policy_definition":{"`})
	}
}

func FuzzListParameters(f *testing.F) {
	f.Add("name,arguments.a,exchange_types.name,tags.a,metadata.tags,cluster_state.a", "metadata.tags,policy.a", "a", "1")
	f.Add(".,..,\"", ".", "\xff(", "-1")
	f.Fuzz(func(t *testing.T, columns, sort, name, page string) {
		a := newOpenAPI(t)
		a.play("guest", step{"PUT queues/%2F/a", "", 201, ""})
		query := url.Values{"columns": {columns}, "sort": {sort}, "name": {name}, "page": {page}}.Encode()
		for path := range strings.FieldsSeq("queues exchanges vhosts nodes overview users policies parameters") {
			if w := a.send(request("guest", "GET "+path+"?"+query, "")); w.Code > http.StatusBadRequest || !json.Valid(w.Body.Bytes()) {
				t.Errorf("%s: got %d %s", path, w.Code, w.Body)
			}
		}
	})
}

func BenchmarkListing10000Queues(b *testing.B) {
	entities := []meta.Entity{&meta.VHost{Name: "/"}, &meta.User{Name: "a", Tags: []string{tagAdministrator}}}
	entities[1].(*meta.User).PasswordHash, _ = auth.HashPassword("", "p")
	for i := range 10_000 {
		entities = append(entities, &meta.Queue{VHost: "/", Name: fmt.Sprint("queue-", i)})
	}
	node, err := broker.Open(broker.Options{FS: simfs.New(1), Dir: "data", FirstBoot: entities})
	if err != nil {
		b.Fatal(err)
	}
	b.Cleanup(func() { _ = node.Close() })
	a := api{handler: NewHandler(node, Options{})}
	for _, path := range []string{"queues", "queues?columns=name,messages", "queues?page=50&sort=messages", "overview"} {
		b.Run(path, func(b *testing.B) {
			for b.Loop() {
				if w := a.send(request("a", "GET "+path, "")); w.Code != http.StatusOK {
					b.Fatal(w.Body)
				}
			}
		})
	}
}
