package migrate

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"

	"github.com/warrenmq/warren/internal/admin"
)

// source is what RabbitMQ says of itself.
type source struct {
	overview struct {
		ProductName string `json:"product_name"`
		Version     string `json:"rabbitmq_version"`
		Listeners   []struct{ Protocol string }
	}
	entries []*entry
	nodes   []node
	queues  []Backlog
}

type node struct {
	Name    string
	Plugins []string `json:"enabled_plugins"`
}

// target is what Warren has already.
type target struct {
	nodes   []node
	present map[identity]*entry
}

func read[T any](ctx context.Context, client *admin.Client, into *T, route string, query url.Values) (err error) {
	*into, err = admin.Ask[T](ctx, client, admin.Request{Method: http.MethodGet, Path: []string{route}, Query: query})
	if refusal, refused := errors.AsType[*admin.Error](err); refused && refusal.Status == http.StatusUnauthorized {
		return errors.New("it needs the login of an administrator: " + refusal.Reason)
	}
	return err
}

func readEntries(ctx context.Context, client *admin.Client) ([]*entry, error) {
	var export map[string]json.RawMessage
	if err := read(ctx, client, &export, "definitions", nil); err != nil {
		return nil, err
	} else if export["vhosts"] == nil {
		return nil, errors.New("its answer is not an export of definitions")
	}
	return decode(export)
}

func readSource(ctx context.Context, rabbit *admin.Client) (s source, err error) {
	if s.entries, err = readEntries(ctx, rabbit); err != nil {
		return s, err
	}
	if err = read(ctx, rabbit, &s.overview, "overview", nil); err != nil {
		return s, err
	}
	if err = read(ctx, rabbit, &s.nodes, "nodes", nil); err != nil {
		return s, err
	}
	err = read(ctx, rabbit, &s.queues, "queues", url.Values{"columns": {"vhost,name,messages"}, "enable_queue_totals": {"true"}})
	return s, err
}

func readTarget(ctx context.Context, warren *admin.Client) (t target, err error) {
	entries, err := readEntries(ctx, warren)
	if err != nil {
		return t, err
	}
	t.present = map[identity]*entry{}
	for _, e := range entries {
		t.present[e.identity()] = e
	}
	if err = checkProduct(ctx, warren); err != nil {
		return t, err
	}
	err = read(ctx, warren, &t.nodes, "nodes", nil)
	return t, err
}

// CheckWarren refuses another broker, so that swapped URLs do not move messages the wrong way.
func CheckWarren(ctx context.Context, warren *admin.Client) error {
	if err := checkProduct(ctx, warren); err != nil {
		return fmt.Errorf("reading Warren at %s: %w", warren.Address(), err)
	}
	return nil
}

const warrenProduct = "Warren"

func checkProduct(ctx context.Context, warren *admin.Client) error {
	product, err := productOf(ctx, warren)
	if err == nil && product != warrenProduct {
		return errors.New("that broker is not Warren: the argument is RabbitMQ's URL, and --url is Warren's")
	}
	return err
}

func productOf(ctx context.Context, api *admin.Client) (string, error) {
	var overview struct {
		ProductName string `json:"product_name"`
	}
	err := read(ctx, api, &overview, "overview", nil)
	return overview.ProductName, err
}
