package definitions

import (
	_ "embed"
	"encoding/json"
	"log/slog"
	"reflect"
	"testing"

	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/meta"
	"github.com/warrenmq/warren/internal/vfs/simfs"
)

//go:embed testdata/library.json
var library string

var quiet = slog.New(slog.DiscardHandler)

// newBroker has a fixed cluster id, so that two brokers' exports can be compared.
func newBroker(t testing.TB) *broker.Broker {
	t.Helper()
	b, err := broker.Open(broker.Options{FS: simfs.New(1), Dir: "data", FirstBoot: []meta.Entity{
		&meta.VHost{Name: "/"}, &meta.Parameter{Name: "internal_cluster_id", JSON: `"test"`},
	}})
	must(t, err)
	t.Cleanup(func() { must(t, b.Close()) })
	return b
}

func imported(t testing.TB, text string) *broker.Broker {
	t.Helper()
	b := newBroker(t)
	must(t, Import(b, []byte(text), "", quiet))
	return b
}

func exported(t testing.TB, b *broker.Broker, vhost string) string {
	t.Helper()
	data, err := json.Marshal(Export(b, vhost, "test"))
	must(t, err)
	return string(data)
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t testing.TB, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s:\n got %+v\nwant %+v", what, got, want)
	}
}
