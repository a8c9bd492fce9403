package admin

import (
	"cmp"

	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/definitions"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/meta"
	"github.com/warrenmq/warren/internal/stats"
)

const plainExchange = "name,vhost,type,durable,auto_delete,internal,arguments,policy"

// Exchange is a declared exchange, or a vhost's default one.
type Exchange struct {
	Name       definitions.Text  `json:"name"`
	VHost      definitions.Text  `json:"vhost"`
	Type       string            `json:"type"`
	Durable    bool              `json:"durable"`
	AutoDelete bool              `json:"auto_delete"`
	Internal   bool              `json:"internal"`
	Arguments  definitions.Table `json:"arguments"`
	Policy     definitions.Text  `json:"policy,omitempty"`
	// May is left out of lists.
	May          *Rights        `json:"may,omitzero"`
	MessageStats *ExchangeStats `json:"message_stats,omitzero"`
}

// ExchangeStats counts the messages sent to an exchange, and the copies that queues got.
type ExchangeStats struct {
	In         uint64 `json:"publish_in"`
	InDetails  Rate   `json:"publish_in_details"`
	Out        uint64 `json:"publish_out"`
	OutDetails Rate   `json:"publish_out_details"`
}

// declarationOf returns nil for an exchange that has been deleted since the snapshot.
func declarationOf(c *call, s *stats.Exchange) *meta.Exchange {
	if s.Name == "" {
		return &meta.Exchange{Type: "direct", Durable: true}
	}
	x, _ := c.broker.Definitions.Lookup(meta.ExchangeKey(s.VHost, s.Name)).(*meta.Exchange)
	return x
}

func describeExchange(x *meta.Exchange, s *stats.Exchange) Exchange {
	exchange := Exchange{
		Name: definitions.Text(s.Name), VHost: definitions.Text(s.VHost), Type: x.Type, Durable: x.Durable, AutoDelete: x.AutoDelete,
		Internal: x.Internal, Arguments: definitions.Table(x.Arguments), Policy: definitions.Text(s.Policy),
	}
	if s.PublishIn.Count+s.PublishOut.Count > 0 {
		exchange.MessageStats = &ExchangeStats{s.PublishIn.Count, rateOf(s.PublishIn.Rate), s.PublishOut.Count, rateOf(s.PublishOut.Rate)}
	}
	return exchange
}

// findExchanges returns those that the path names and the user may see.
func findExchanges(c *call) (rows []Exchange) {
	usable := c.rights.usable()
	for _, s := range c.view().snapshot(stats.Exchanges).Exchanges {
		if !usable(s.VHost) || c.path.name != "" && c.path.exchange() != s.Name {
			continue
		}
		if x := declarationOf(c, &s); x != nil {
			rows = append(rows, describeExchange(x, &s))
		}
	}
	return rows
}

func listExchanges(c *call) error {
	if c.namesMissingVHost() {
		return errNotFound
	}
	return replyList(c, findExchanges(c), plainExchange)
}

func getExchange(c *call) error {
	key := meta.ExchangeKey(c.path.vhost, c.path.exchange())
	c.showVersion(key)
	found := findExchanges(c)
	if len(found) > 0 {
		found[0].May = c.rights.on(key)
	}
	return replyFirst(c, found, plainExchange)
}

func putExchange(c *call) error {
	present := c.broker.Definitions.Lookup(meta.ExchangeKey(c.path.vhost, c.path.name))
	session, body, err := readDeclaration(c, present)
	if err != nil {
		return err
	}
	return c.response.answerPut(present == nil, session.DeclareExchange(broker.ExchangeDeclaration{
		Name: c.path.exchange(), Type: cmp.Or(body.Type, "direct"), Durable: bool(body.Durable), AutoDelete: bool(body.AutoDelete),
		Internal: bool(body.Internal), Arguments: message.Table(body.Arguments),
	}))
}

func deleteExchange(c *call) error {
	ifUnused, _, err := c.query.conditions()
	if err != nil {
		return err
	}
	key := meta.ExchangeKey(c.path.vhost, c.path.name)
	if c.path.name == defaultExchange {
		key = meta.VHostKey(c.path.vhost) // It is there if its vhost is, and the session refuses.
	}
	return changeExisting(c, key, func(s *broker.Session) error {
		return s.DeleteExchange(broker.ExchangeDeletion{Name: c.path.exchange(), IfUnused: ifUnused})
	})
}
