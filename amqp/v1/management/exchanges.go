package management

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/cespare/xxhash/v2"

	"github.com/warrenmq/warren/internal/amqptype"
	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/meta"
)

func (api API) declareExchange(r *request) (response, error) {
	d := broker.ExchangeDeclaration{Type: "direct", Durable: true}
	body := fields{
		flags: map[string]*bool{"durable": &d.Durable, "auto_delete": &d.AutoDelete, "internal": &d.Internal},
		texts: map[string]*string{"type": &d.Type}, arguments: &d.Arguments,
	}
	var err error
	d.Name, err = unescape(r.name)
	if err = cmp.Or(err, body.read(r.body)); err != nil {
		return response{}, err
	}
	return noContent, api.session.DeclareExchange(d)
}

func (api API) deleteExchange(r *request) (response, error) {
	name, err := unescape(r.name)
	if err != nil {
		return response{}, err
	}
	return noContent, api.session.DeleteExchange(broker.ExchangeDeletion{Name: name})
}

func (api API) bind(r *request) (response, error) {
	var b meta.Binding
	var exchange string
	body := fields{arguments: &b.Arguments, texts: map[string]*string{
		"source": &b.Source, "binding_key": &b.RoutingKey, "destination_queue": &b.Destination, "destination_exchange": &exchange,
	}}
	if err := body.read(r.body); err != nil {
		return response{}, err
	}
	if b.Destination == "" {
		b.Destination, b.ToExchange = exchange, true
	}
	err := api.session.Bind(b)
	if statusOf(err) == http.StatusNotFound {
		err = errors.New(err.Error()) // It is the request's body that is wrong, and not its path.
	}
	return noContent, err
}

// findBindings takes the ends and the key as a query has them, or a binding's path.
func (api API) findBindings(ends url.Values) (found []*meta.Binding, err error) {
	if !ends.Has("src") || !ends.Has("key") || ends.Has("dste") == ends.Has("dstq") {
		return nil, errors.New("a binding is named by src, key, and either dste or dstq")
	}
	wanted := meta.Binding{Source: ends.Get("src"), Destination: ends.Get("dste") + ends.Get("dstq"), ToExchange: ends.Has("dste"), RoutingKey: ends.Get("key")}
	all, _ := api.topology.Bindings(wanted.Source) // A missing exchange has none.
	for _, b := range all {
		if b.Destination == wanted.Destination && b.ToExchange == wanted.ToExchange && b.RoutingKey == wanted.RoutingKey {
			found = append(found, b)
		}
	}
	return found, nil
}

// digestOf tells a binding from the others with its ends and key.
func digestOf(arguments message.Table) string {
	if len(arguments) == 0 {
		return ""
	}
	return strconv.FormatUint(xxhash.Sum64(message.AppendTable(nil, arguments.Sorted())), 36)
}

func (api API) listBindings(r *request) (response, error) {
	found, err := api.findBindings(r.query)
	text, listed := amqptype.String, make([]amqptype.Value, len(found))
	for i, b := range found {
		kind := "queue"
		if b.ToExchange {
			kind = "exchange"
		}
		location := fmt.Sprintf("/bindings/src=%s;dst%c=%s;key=%s;args=%s",
			message.Escape(b.Source), kind[0], message.Escape(b.Destination), message.Escape(b.RoutingKey), digestOf(b.Arguments))
		listed[i] = amqptype.Map(text("source"), text(b.Source), text("destination_"+kind), text(b.Destination), text("binding_key"), text(b.RoutingKey),
			text("arguments"), b.Arguments.AMQP10(text), text("location"), text(location))
	}
	return response{http.StatusOK, amqptype.List(listed...)}, err
}

func (api API) unbind(r *request) (response, error) {
	ends := url.Values{}
	for pair := range strings.SplitSeq(r.name, ";") {
		key, escaped, _ := strings.Cut(pair, "=")
		value, err := url.PathUnescape(escaped)
		if err != nil {
			return response{}, err
		}
		ends.Set(key, value)
	}
	found, err := api.findBindings(ends)
	for _, b := range found {
		if digestOf(b.Arguments) == ends.Get("args") {
			return noContent, api.session.Unbind(*b)
		}
	}
	return noContent, err
}
