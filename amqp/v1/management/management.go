// Package management answers the requests by which RabbitMQ's AMQP 1.0 clients declare and delete.
// A request is HTTP over AMQP: its subject is the method, its address the path, and its body a value.
package management

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/warrenmq/warren/internal/amqptype"
	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/message"
)

// API is one session's.
type API struct {
	session  *broker.Session
	topology broker.Topology
}

// For returns it.
func For(s *broker.Session) API { return API{s, broker.TopologyOf(s)} }

// request is one that has been read. The name is its path's second segment, as it was written.
type request struct {
	name  string
	query url.Values
	body  amqptype.Value
}

type response struct {
	status int
	body   amqptype.Value
}

var noContent = response{status: http.StatusNoContent}

// routes has a star for the name.
var routes = map[string]func(API, *request) (response, error){
	"GET /queues/*": API.getQueue, "PUT /queues/*": API.declareQueue, "DELETE /queues/*": API.deleteQueue,
	"DELETE /queues/*/messages": API.purgeQueue,
	"PUT /exchanges/*":          API.declareExchange, "DELETE /exchanges/*": API.deleteExchange,
	"POST /bindings": API.bind, "GET /bindings": API.listBindings, "DELETE /bindings/*": API.unbind,
	"PUT /auth/*": API.renewToken,
}

// The numbers of the sections that a response has.
const sectionProperties, sectionApplication, sectionValue = 0x73, 0x74, 0x77

// Answer carries a request out, and returns the encoded response.
func (api API) Answer(m *message.Message) []byte {
	properties := m.Sections().Properties
	answer, err := api.serve(message.FieldAt(properties, message.PropertySubject).Text(), message.FieldAt(properties, message.PropertyTo).Text(), m.Body)
	if err != nil {
		answer = response{statusOf(err), amqptype.String(err.Error())}
	}
	var fields [message.PropertyCorrelationID + 1]amqptype.Value
	fields[message.PropertySubject] = amqptype.String(strconv.Itoa(answer.status))
	fields[message.PropertyCorrelationID] = message.FieldAt(properties, message.PropertyMessageID)
	return slices.Concat(amqptype.Composite(sectionProperties, fields[:]...),
		amqptype.Numbered(sectionApplication, amqptype.Map(amqptype.String("http:response"), amqptype.String("1.1"))),
		amqptype.Numbered(sectionValue, answer.body))
}

func (api API) serve(method, target string, body []byte) (response, error) {
	path, query, _ := strings.Cut(target, "?")
	segments := strings.Split(path, "/")
	var r request
	if len(segments) > 2 {
		r.name, segments[2] = segments[2], "*"
	}
	handle := routes[method+" "+strings.Join(segments, "/")]
	if handle == nil {
		return response{}, broker.Errorf(broker.NotFound, "there is no operation %.20q on %.200q", method, path)
	}
	section, _, bodyErr := amqptype.Check(body)
	var queryErr error
	r.query, queryErr = url.ParseQuery(query)
	if err := cmp.Or(bodyErr, queryErr); err != nil {
		return response{}, fmt.Errorf("the request is malformed: %w", err)
	}
	_, r.body = section.Described()
	return handle(api, &r)
}

func statusOf(err error) int {
	refusal, refused := errors.AsType[*broker.Error](err)
	switch {
	case !refused:
	case refusal.Kind == broker.NotFound:
		return http.StatusNotFound
	case refusal.Kind == broker.AccessDenied, refusal.Kind == broker.NotAdmitted:
		return http.StatusForbidden
	case refusal.Kind == broker.Invalid:
		return http.StatusConflict
	case refusal.Kind == broker.Unavailable, refusal.Kind == broker.Disconnected:
		return http.StatusServiceUnavailable
	}
	return http.StatusBadRequest
}

const maxNameBytes = 255

func checkName(name string) error {
	if len(name) > maxNameBytes || strings.ContainsAny(name, "\r\n") {
		return fmt.Errorf("the name %.60q is longer than %d bytes, or has a line break", name, maxNameBytes)
	}
	return nil
}

func unescape(escaped string) (string, error) {
	name, err := url.PathUnescape(escaped)
	return name, cmp.Or(err, checkName(name))
}

// fields says where each of a body's goes. Any other is refused.
type fields struct {
	flags     map[string]*bool
	texts     map[string]*string
	arguments *message.Table
}

func (f fields) read(body amqptype.Value) error {
	if body.Kind() != amqptype.KindMap {
		return fmt.Errorf("the request's body is a %s, and not a map", body.Kind())
	}
	for key, value := range body.Pairs() {
		switch name, kind := key.Text(), value.Kind(); {
		case f.flags[name] != nil && kind == amqptype.KindBool:
			*f.flags[name] = value.IsTrue()
		case f.texts[name] != nil && kind == amqptype.KindString && len(value.Contents()) <= maxNameBytes:
			*f.texts[name] = value.Text()
		case name == "arguments" && (kind == amqptype.KindMap || kind == amqptype.KindNull):
			*f.arguments = message.TableOf(value)
		default:
			return fmt.Errorf("the field %.60q is unknown, too long, or cannot be a %s", name, kind)
		}
	}
	return nil
}

func (api API) renewToken(r *request) (response, error) {
	if r.name != "tokens" {
		return response{}, broker.Errorf(broker.NotFound, "there is only /auth/tokens")
	}
	return noContent, api.session.Renew(r.body.Text())
}
