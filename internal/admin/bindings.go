package admin

import (
	"cmp"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/warrenmq/warren/internal/definitions"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/meta"
)

// Binding leads from an exchange to a queue or another exchange.
type Binding struct {
	Source      definitions.Text `json:"source"`
	VHost       definitions.Text `json:"vhost"`
	Destination definitions.Text `json:"destination"`
	// DestinationType is queue or exchange.
	DestinationType string            `json:"destination_type"`
	RoutingKey      definitions.Text  `json:"routing_key"`
	Arguments       definitions.Table `json:"arguments"`
	// PropertiesKey tells it from the others with the same ends, and is the last segment of its path.
	PropertiesKey string `json:"properties_key"`
}

func describeBinding(b *meta.Binding) Binding {
	binding := Binding{
		definitions.Text(b.Source), definitions.Text(b.VHost), definitions.Text(b.Destination), "queue",
		definitions.Text(b.RoutingKey), definitions.Table(b.Arguments), propertiesKey(b),
	}
	if b.ToExchange {
		binding.DestinationType = "exchange"
	}
	return binding
}

// propertiesKey is the escaped routing key, and then "~" and a hash of any arguments. With neither, it is "~".
func propertiesKey(b *meta.Binding) string {
	key := strings.ReplaceAll(url.QueryEscape(b.RoutingKey), "~", "%7E")
	if len(b.Arguments) == 0 {
		return cmp.Or(key, "~")
	}
	hash := sha256.Sum256([]byte((&meta.Binding{Arguments: b.Arguments}).Key().Detail))
	return key + "~" + base64.RawURLEncoding.EncodeToString(hash[:12])
}

// findBindings returns those in the path's vhost, or in all that the user may see, which keep accepts.
// The default exchange's come first.
func findBindings(c *call, keep func(*meta.Binding) bool) (found []meta.Binding) {
	usable := c.rights.usable()
	for _, entity := range c.broker.Definitions.List(meta.KindQueue, meta.KindBinding) {
		b, stored := entity.(*meta.Binding)
		if !stored {
			q := entity.(*meta.Queue)
			b = &meta.Binding{VHost: q.VHost, Destination: q.Name, RoutingKey: q.Name}
		}
		if fits(c.path.vhost, b.VHost) && usable(b.VHost) && keep(b) {
			found = append(found, *b)
		}
	}
	return found
}

func replyBindings(c *call, keep func(*meta.Binding) bool) error {
	if c.namesMissingVHost() {
		return errNotFound
	}
	return replyList(c, rowsOf(findBindings(c, keep), func(*meta.Binding) bool { return true }, describeBinding), "")
}

func listBindings(c *call) error { return replyBindings(c, func(*meta.Binding) bool { return true }) }

func listBindingsFrom(c *call) error {
	return replyBindings(c, func(b *meta.Binding) bool { return b.Source == c.path.exchange() })
}

// bindingRoutes serves the bindings to the path's exchange if it is true, and otherwise to its queue.
type bindingRoutes bool

const (
	toQueue    bindingRoutes = false
	toExchange bindingRoutes = true
)

// ends returns a binding between those that the path names.
func (to bindingRoutes) ends(c *call) meta.Binding {
	b := meta.Binding{Source: exchangeNamed(c.path.source), Destination: c.path.name, ToExchange: bool(to)}
	if b.ToExchange {
		b.Destination = c.path.exchange()
	}
	return b
}

// named returns a test for the bindings that have the ends that the path names.
func (to bindingRoutes) named(c *call) func(*meta.Binding) bool {
	ends := to.ends(c)
	return func(b *meta.Binding) bool {
		return b.ToExchange == ends.ToExchange && b.Destination == ends.Destination && (c.path.source == "" || b.Source == ends.Source)
	}
}

// find also takes a key that is escaped only once, as RabbitMQ does and hand-written scripts expect.
func (to bindingRoutes) find(c *call) (meta.Binding, error) {
	between := findBindings(c, to.named(c))
	i := slices.IndexFunc(between, func(b meta.Binding) bool { return propertiesKey(&b) == c.path.key })
	if i < 0 {
		i = slices.IndexFunc(between, func(b meta.Binding) bool { return b.RoutingKey == c.path.key && len(b.Arguments) == 0 })
	}
	if i < 0 {
		return meta.Binding{}, errNotFound
	}
	return between[i], nil
}

func (to bindingRoutes) list(c *call) error { return replyBindings(c, to.named(c)) }

func (to bindingRoutes) get(c *call) error {
	b, err := to.find(c)
	if err != nil {
		return err
	}
	return replyObject(c, describeBinding(&b), "")
}

func (to bindingRoutes) post(c *call) error {
	session, err := c.session()
	if err != nil {
		return err
	}
	body, err := readObject[Binding](c)
	if err != nil {
		return err
	} else if len(body.RoutingKey) > maxNameBytes {
		return badRequest(fmt.Sprintf("a routing key has at most %d bytes", maxNameBytes))
	}
	b := to.ends(c)
	b.RoutingKey, b.Arguments = string(body.RoutingKey), message.Table(body.Arguments)
	if err = session.Bind(b); err == nil {
		c.response.writer.Header().Set("Location", escapeSegment(c.path.name)+"/"+escapeSegment(propertiesKey(&b)))
	}
	return c.response.answerPut(true, err)
}

// escapeSegment leaves no colon, which would make a relative address look like one with a scheme.
func escapeSegment(text string) string { return strings.ReplaceAll(url.QueryEscape(text), "+", "%20") }

func (to bindingRoutes) delete(c *call) error {
	b, err := to.find(c)
	if err != nil {
		return err
	}
	session, err := c.session()
	if err == nil {
		err = session.Unbind(b)
	}
	return c.response.answerPut(false, err)
}
