package definitions

import (
	"fmt"
	"strings"

	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/meta"
)

const queueTypeArgument = "x-queue-type"

// reserved names belong to the broker. RabbitMQ skips them in an import.
func reserved(name string) bool { return strings.HasPrefix(name, "amq.") }

type queue struct {
	Name       Text  `json:"name"`
	VHost      Text  `json:"vhost,omitempty"`
	Durable    bool  `json:"durable"`
	AutoDelete bool  `json:"auto_delete"`
	Arguments  Table `json:"arguments"`
	// Type is in rabbitmqctl's exports only.
	Type string `json:"type,omitempty"`
}

// queueOf always names the type, which may have come from a default that the importer lacks.
func queueOf(q *meta.Queue) queue {
	arguments := q.Arguments.With(queueTypeArgument, message.String(q.Type))
	return queue{Name: Text(q.Name), VHost: Text(q.VHost), Durable: q.Durable, AutoDelete: q.AutoDelete, Arguments: Table(arguments)}
}

func (q queue) entity() *meta.Queue {
	arguments := message.Table(q.Arguments)
	named, _ := arguments.Get(queueTypeArgument)
	if namedType, _ := named.AsString(); knownType(namedType) == "" && q.Type != "" {
		arguments = arguments.With(queueTypeArgument, message.String(q.Type))
	}
	return &meta.Queue{VHost: string(q.VHost), Name: string(q.Name), Durable: q.Durable, AutoDelete: q.AutoDelete, Arguments: arguments}
}

type exchange struct {
	Name       Text   `json:"name"`
	VHost      Text   `json:"vhost,omitempty"`
	Type       string `json:"type"`
	Durable    bool   `json:"durable"`
	AutoDelete bool   `json:"auto_delete"`
	Internal   bool   `json:"internal"`
	Arguments  Table  `json:"arguments"`
}

func exchangeOf(x *meta.Exchange) exchange {
	return exchange{Text(x.Name), Text(x.VHost), x.Type, x.Durable, x.AutoDelete, x.Internal, Table(x.Arguments)}
}

func (x exchange) entity() *meta.Exchange {
	return &meta.Exchange{
		VHost: string(x.VHost), Name: string(x.Name), Type: x.Type,
		Durable: x.Durable, AutoDelete: x.AutoDelete, Internal: x.Internal, Arguments: message.Table(x.Arguments),
	}
}

type binding struct {
	Source          Text   `json:"source"`
	VHost           Text   `json:"vhost,omitempty"`
	Destination     Text   `json:"destination"`
	DestinationType string `json:"destination_type"`
	RoutingKey      Text   `json:"routing_key"`
	Arguments       Table  `json:"arguments"`
}

func bindingOf(b *meta.Binding) binding {
	entry := binding{Text(b.Source), Text(b.VHost), Text(b.Destination), "queue", Text(b.RoutingKey), Table(b.Arguments)}
	if b.ToExchange {
		entry.DestinationType = "exchange"
	}
	return entry
}

func (b binding) entity() (*meta.Binding, error) {
	if b.DestinationType != "queue" && b.DestinationType != "exchange" {
		return nil, fmt.Errorf("destination_type must be queue or exchange, not %q", b.DestinationType)
	}
	return &meta.Binding{
		VHost: string(b.VHost), Source: string(b.Source), Destination: string(b.Destination), RoutingKey: string(b.RoutingKey),
		ToExchange: b.DestinationType == "exchange", Arguments: message.Table(b.Arguments),
	}, nil
}

// exportedKey is the same for bindings that differ only in what JSON cannot say, such as an integer's width.
func exportedKey(b *meta.Binding) meta.Key {
	flattened := *b
	flattened.Arguments = message.Table{{Value: message.String(string(appendTable(nil, b.Arguments)))}}
	return flattened.Key()
}
