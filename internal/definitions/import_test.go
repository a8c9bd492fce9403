package definitions

import (
	"encoding/binary"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/warrenmq/warren/internal/auth"
	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/meta"
)

func logsIn(b *broker.Broker, user, password string) bool {
	_, err := b.Users.Authenticate(auth.Credentials{User: user, Password: password})
	return err == nil
}

func TestImportDefinesEverySection(t *testing.T) {
	b := imported(t, library)
	for _, want := range []meta.Entity{
		&meta.VHost{Name: "loans", Description: "Bücher", Tags: []string{"east", "live"}, DefaultQueueType: "quorum"},
		&meta.Permission{VHost: "loans", User: "desk", Configure: "^$", Write: ".*", Read: ".*"},
		&meta.TopicPermission{VHost: "loans", User: "desk", Exchange: "books", Write: `^due\.`, Read: ".*"},
		&meta.Parameter{Name: "cluster_name", JSON: `"library"`},
		&meta.Parameter{VHost: "loans", Component: "vhost-limits", Name: "limits", JSON: `{"max-queues":50}`},
		&meta.Parameter{VHost: "loans", Component: "operator_policy", Name: "cap", JSON: `{"pattern":"","apply-to":"all","definition":{"max-length":900},"priority":0}`},
		&meta.Exchange{VHost: "loans", Name: "books", Type: "topic", Durable: true},
		&meta.Binding{VHost: "loans", Source: "amq.headers", Destination: "books", ToExchange: true,
			Arguments: message.Table{{Name: "shelf", Value: message.Int64(4)}, {Name: "weight", Value: message.Float64(2)}}},
	} {
		equal(t, broker.Describe(want.Key()), b.Definitions.Lookup(want.Key()), want)
	}
	due, returns := b.Definitions.Lookup(meta.QueueKey("loans", "due")).(*meta.Queue), b.Definitions.Lookup(meta.QueueKey("loans", "returns")).(*meta.Queue)
	equal(t, "an integer that no double holds", due.Arguments[0].Value, message.Int64(1<<53+1))
	equal(t, "defaults", []any{returns.Durable, returns.Type}, []any{true, "quorum"})
	equal(t, "limits", b.Definitions.Lookup(meta.UserKey("desk")).(*meta.User).Limits, message.Table{{Name: "max-channels", Value: message.Int64(7)}})
	equal(t, "logins", []bool{logsIn(b, "desk", "overdue"), logsIn(b, "desk", "other"), logsIn(b, "kiosk", "")}, []bool{true, false, false})
}

func TestPlainPasswordsAreHashed(t *testing.T) {
	b := imported(t, `{"users": [{"name": "a", "password": "pä#ss"}, {"name": "none"},
		{"name": "b", "password": "pä#ss", "hashing_algorithm": "rabbit_password_hashing_sha512"}]}`)
	equal(t, "logins", []bool{logsIn(b, "a", "pä#ss"), logsIn(b, "b", "pä#ss"), logsIn(b, "none", "")}, []bool{true, true, false})
	equal(t, "the password is exported", strings.Contains(exported(t, b, ""), "pä#ss"), false)
}

func inUTF16(order binary.AppendByteOrder, text string) string {
	var data []byte
	for _, unit := range utf16.Encode([]rune(text)) {
		data = order.AppendUint16(data, unit)
	}
	return string(data)
}

func TestVariantsReadAsTheCleanFile(t *testing.T) {
	want := exported(t, imported(t, library), "")
	with := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(library) }
	for name, variant := range map[string]string{
		"BOM":              "\uFEFF" + library,
		"CRLF":             with("\n", "\r\n"),
		"UTF-16LE":         inUTF16(binary.LittleEndian, "\uFEFF"+library),
		"UTF-16BE":         inUTF16(binary.BigEndian, "\uFEFF"+library),
		"tags as a string": with(`["management", "monitoring"]`, `"management, monitoring"`, `"tags": []`, `"tags": ""`, `["east", "live"]`, `"east,live"`),
		"null arguments":   with(`"arguments": {}`, `"arguments": null`),
		"no arguments":     with(`, "arguments": {}`, ``),
		"arguments as []":  with(`"arguments": {}`, `"arguments": []`),
		"null hash":        with(`"password_hash": ""`, `"password_hash": null`),
		"null section":     with(`"rabbit_version": "3.10.8"`, `"users": null`),
		"flat metadata":    with(`"metadata": {`, ``, `"quorum"}`, `"quorum"`),
		"undefined type":   with(`"metadata"`, `"default_queue_type": "undefined", "metadata"`),
		"limits in the vhost": with(`"metadata"`, `"limits": {"max-queues": 50}, "metadata"`,
			`{"vhost": "loans", "component": "vhost-limits", "name": "limits", "value": {"max-queues": 50}},`, ``),
		"reserved names": with(`"exchanges": [`, `"exchanges": [{"vhost": "loans", "name": "", "type": "direct"}, {"vhost": "loans", "name": "amq.x", "type": "direct"},`,
			`"queues": [`, `"queues": [{"vhost": "loans", "name": "amq.gen-1"},`,
			`"bindings": [`, `"bindings": [{"vhost": "loans", "source": "books", "destination": "amq.gen-1", "destination_type": "queue"},`),
	} {
		equal(t, name+" differs from the clean file", variant != library, true)
		equal(t, name, exported(t, imported(t, variant), ""), want)
	}
}

func TestRefusalsNameTheEntryAndChangeNothing(t *testing.T) {
	b := newBroker(t)
	before := exported(t, b, "")
	nested := func(depth int) string { return strings.Repeat("[", depth) + strings.Repeat("]", depth) }
	for _, test := range []struct{ old, new, want string }{
		{`"returns",`, `"returns"`, "line 20: not valid JSON"},
		{library, "", "line 1: not valid JSON"},
		{library, "[]", "it must be an object"},
		{library, library + "{}", "line 28: not valid JSON"},
		{"ü", "\xfc", "line 3: not valid JSON: the text is not UTF-8"},
		{library, inUTF16(binary.LittleEndian, library), "save the file as UTF-8"},
		{`"library"`, nested(maxDepth), "line 10: not valid JSON: it is nested more than 128 deep"},
		{`2.0`, nested(message.MaxTableDepth), `line 25: bindings[1] "books": arguments are nested more than 64 deep`},
		{`"shelf"`, `"` + strings.Repeat("k", 256) + `"`, "is longer than 255 bytes"},
		{`9007199254740993`, `9223372036854775808`, `line 19: queues[0] "due": the number 9223372036854775808 does not fit`},
		{`9007199254740993`, `-1`, `line 19: queue 'due' in vhost 'loans': `},
		{`"auto_delete": false`, `"auto_delete": "no"`, `queues[0] "due": auto_delete must be true or false`},
		{`"name": "returns"`, `"name": 7`, `queues[1]: name must be a string`},
		{`"vhost": "loans", "name": "returns"`, `"name": "returns"`, `queues[1] "returns": it has no vhost`},
		{`"destination": "due"`, `"destination": "gone"`, `line 24: binding from exchange 'books' in vhost 'loans': queue 'gone' in vhost 'loans' does not exist`},
		{`"destination_type": "queue"`, `"destination_type": "q"`, `bindings[0] "due": destination_type must be`},
		{`"configure": "^$", `, ``, `permissions[0] "desk": it has no configure`},
		{`"component": "shovel"`, `"component": "spade"`, `parameters[0] "archive": component "spade" not found`},
		{`"component": "shovel"`, `"component": ""`, `component "" not found`},
		{`"ha-mode"`, `"ha-mood"`, `line 17: policy 'mirror' in vhost 'loans': `},
		{`"name": "desk",`, `"name": "desk", "password": "hunter2",`, `users[0] "desk": both_password_and_password_hash`},
		{`"exchanges": [`, `"exchanges": [3,`, `exchanges[0]: it must be an object`},
		{`"rabbit_version"`, `"queues"`, `line 2: queues must be a list`},
	} {
		err := Import(b, []byte(strings.Replace(library, test.old, test.new, 1)), "", quiet)
		if _, refused := errors.AsType[RefusedError](err); !refused || !strings.Contains(err.Error(), test.want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("got %v, want a refusal with %q", err, test.want)
		}
		equal(t, "definitions after "+test.want, exported(t, b, ""), before)
	}
}

func TestOversizedDefinitionsAreRefused(t *testing.T) {
	if err := Import(newBroker(t), make([]byte, MaxBytes+1), "", quiet); err == nil || !strings.Contains(err.Error(), "at most 128 MiB") {
		t.Errorf("got %v", err)
	}
}

func TestAnImportLogsNoPassword(t *testing.T) {
	var log strings.Builder
	must(t, Import(newBroker(t), []byte(library), "", slog.New(slog.NewTextHandler(&log, nil))))
	for text, want := range map[string]int{"imported definitions": 1, "hunter2": 0} {
		equal(t, "lines with "+text, strings.Count(log.String(), text), want)
	}
}

func TestAMisspeltSectionIsReported(t *testing.T) {
	equal(t, "skipped", Skipped([]byte("{\"rabbit_version\": \"4\",\n\"queue\": []}"), ""), []string{`line 2: "queue" is skipped: it is not a section of definitions`})
}

func TestLoadTakesADirectoryAsOneImport(t *testing.T) {
	dir, b := t.TempDir(), newBroker(t)
	write := func(name, text string) { must(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600)) }
	equal(t, "an empty directory is refused", Load(b, Source{Path: dir}, quiet) != nil, true)
	write("1.json", `{"queues": [{"vhost": "loans", "name": "early"}]}`)
	write("2.json", library)
	write("3.json", `{"queues": [{"vhost": "missing", "name": "late"}]}`)
	write("notes.txt", "not JSON")
	if err := Load(b, Source{Path: dir}, quiet); err == nil || !strings.Contains(err.Error(), "3.json: line 1: queue 'late'") {
		t.Errorf("got %v", err)
	}
	equal(t, "the vhost after a refusal", b.Definitions.Lookup(meta.VHostKey("loans")), nil)
	write("3.json", `{"users": [{"name": "desk", "password": "later"}]}`)
	must(t, Load(b, Source{Path: dir}, quiet))
	equal(t, "the early queue exists", b.Definitions.Lookup(meta.QueueKey("loans", "early")) != nil, true)
	equal(t, "the later password works", logsIn(b, "desk", "later"), true)
}
