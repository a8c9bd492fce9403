package admin

import (
	"math"
	"strings"
	"testing"

	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/definitions"
	"github.com/warrenmq/warren/internal/vfs"
	"github.com/warrenmq/warren/internal/vfs/simfs"
	"github.com/warrenmq/warren/segment"
)

func TestRoutesInSequence(t *testing.T) {
	a := newAPI(t, broker.Options{})
	const missing, open = `{"error":"Object Not Found","reason":"Not Found"}`, `{"configure": "c", "write": "w", "read": "r"}`
	for _, step := range []struct {
		line, body string
		status     int
		part       string
	}{
		{"GET nothing", "", 404, missing},
		{"POST users", "", 405, ""},
		{"GET users/", "", 200, `"name":"guest"`},
		{"GET vhosts/%2f", "", 200, `{"name":"/","description":"","tags":[],"default_queue_type":"classic"`},
		{"PUT vhosts/a%2Fb%25%FF", `{"tags": "x, y", "default_queue_type": "quorum"}`, 201, ""},
		{"GET vhosts/a%2Fb%25%FF", "", 200, `"metadata":{"description":"","tags":["x","y"],"default_queue_type":"quorum"}`},
		{"GET vhosts/a%2Fb%25%FF/permissions", "", 200, `"user":"guest"`},
		{"PUT vhosts/v", `{"default_queue_type": "heap"}`, 400, "heap"},
		{"PUT vhosts/v", `[]`, 400, "not_json"},

		{"PUT users/u", `{"password": "p"}`, 400, "tags_not_present"},
		{"PUT users/u", `{"password": "p", "tags": ""}`, 201, ""},
		{"GET users/without-permissions", "", 200, `"name":"u"`},
		{"PUT user-limits/u/max-channels", `{"value": 3}`, 204, ""},
		{"PUT user-limits/u/max-channels", `{"value": null}`, 400, "integer"},
		{"PUT user-limits/u/max-colours", `{"value": 3}`, 400, "max-colours"},
		{"PUT user-limits/nobody/max-channels", `{"value": 3}`, 400, "no_such_user"},
		{"PUT users/u", `{"tags": ["monitoring"]}`, 204, ""},
		{"GET users/u", "", 200, `"password_hash":"","hashing_algorithm":"rabbit_password_hashing_sha256","tags":["monitoring"],"limits":{"max-channels":3}`},
		{"GET user-limits", "", 200, `[{"user":"u","value":{"max-channels":3}}]`},
		{"DELETE user-limits/u/max-channels", "", 204, ""},
		{"GET user-limits/u", "", 200, `[]`},

		{"PUT permissions/%2F/u", `{"read": ""}`, 400, "[{key_missing,configure},{key_missing,write}]"},
		{"PUT permissions/nowhere/u", open, 400, "vhost_or_user_not_found"},
		{"PUT permissions/%2F/u", open, 201, ""},
		{"GET users/u/permissions", "", 200, `[{"user":"u","vhost":"/","configure":"c","write":"w","read":"r"}]`},
		{"PUT topic-permissions/%2F/u", `{"exchange": "a", "write": "", "read": ""}`, 201, ""},
		{"PUT topic-permissions/%2F/u", `{"exchange": "b", "write": "", "read": ""}`, 204, ""},
		{"DELETE topic-permissions/%2F/u/a", "", 204, ""},
		{"GET topic-permissions/%2F/u", "", 200, `[{"user":"u","vhost":"/","exchange":"b","write":"","read":""}]`},
		{"POST users/bulk-delete", `{"users": ["u", "nobody"]}`, 204, ""},
		{"GET users/u/permissions", "", 404, missing},

		{"PUT vhost-limits/other/max-connections", `{"value": 2}`, 204, ""},
		{"GET vhost-limits/other", "", 200, `[{"vhost":"other","value":{"max-connections":2,"max-queues":1}}]`},
		{"PUT vhost-limits/nowhere/max-queues", `{"value": 2}`, 404, "vhost_not_found"},

		{"PUT policies/%2F/p", `{"pattern": "", "definition": {"a": 1}}`, 400, `Validation failed\n\n[{`},
		{"PUT policies/%2F/p", `{"pattern": "", "definition": {"expires": 9007199254740993}}`, 201, ""},
		{"GET policies/%2F", "", 200, `[{"vhost":"/","name":"p","pattern":"","apply-to":"all","definition":{"expires":9007199254740993},"priority":0}]`},
		{"GET policies/other/mirror", "", 200, `"federation-upstream":"u"`},
		{"GET policies/nowhere", "", 404, missing},
		{"GET parameters/shovel/other/s", "", 200, `"component":"shovel","name":"s"`},
		{"PUT parameters/spade/other/s", `{"value": {}}`, 400, "not found"},
		{"PUT global-parameters/g", `{"value": [1]}`, 201, ""},
		{"GET global-parameters/g", "", 200, `{"name":"g","value":[1]}`},
		{"DELETE global-parameters/g", "", 204, ""},
		{"DELETE global-parameters/g", "", 404, missing},
		{"DELETE global-parameters/internal_cluster_id", "", 400, "cannot be deleted"},

		{"POST definitions", "{\n\n]", 400, "line 3"},
		{"POST definitions/nowhere", "{}", 404, "vhost_not_found"},
		{"POST definitions/%2F", `{"queues": [{"name": "q"}]}`, 204, ""},
		{"GET definitions/%2F", "", 200, `"queues":[{"name":"q","durable":true,"auto_delete":false,"arguments":{"x-queue-type":"classic"}}]`},
		{"GET health/checks/alarms", "", 200, `{"status":"ok"}`},
		{"GET health/checks/storage", "", 200, `{"status":"ok"}`},
	} {
		a.expect(request("guest", step.line, step.body), step.status, step.part)
	}
}

func TestDefinitionsUploadAsAForm(t *testing.T) {
	a := newAPI(t, broker.Options{})
	r := request("guest", "POST definitions", "--b\r\nContent-Disposition: form-data; name=file\r\n\r\n{\"vhosts\": [{\"name\": \"v\"}]}\r\n--b--\r\n")
	r.Header.Set("Content-Type", "multipart/form-data; boundary=b")
	a.expect(r, 204, "")
	a.expect(request("guest", "GET vhosts/v", ""), 200, "")
}

func TestBodyLimits(t *testing.T) {
	a := newAPI(t, broker.Options{})
	chunked := request("guest", "PUT vhosts/v", strings.Repeat(" ", maxObjectBytes)+"{}")
	chunked.ContentLength = -1
	a.expect(chunked, 413, "larger than")
	announced := request("guest", "POST definitions", "{}")
	announced.ContentLength = definitions.MaxBytes + 1
	a.expect(announced, 413, "larger than")
}

func TestAnAlarmFailsItsCheck(t *testing.T) {
	a := newAPI(t, broker.Options{DiskFreeLimit: math.MaxInt64})
	a.expect(request("management", "GET health/checks/alarms", ""), 503, `{"status":"failed","reason":"resource alarm(s) in effect: low on disk","alarms":[{"resource":"disk","node":""}]}`)
}

func TestDamageFailsTheStorageCheck(t *testing.T) {
	fs := simfs.New(1)
	first, err := broker.Open(broker.Options{FS: fs, Dir: "data"})
	must(t, err)
	must(t, first.Close())
	undeclared := segment.NewLogID()
	must(t, vfs.MkdirAll(fs, "data/queues/"+undeclared.String()))
	a := newAPI(t, broker.Options{FS: fs})
	a.expect(request("monitoring", "GET health/checks/storage", ""), 503, undeclared.String())
	a.expect(request("management", "GET health/checks/storage", ""), 503, `{"status":"failed","reason":"stored data has been found damaged or lost"}`)
}
