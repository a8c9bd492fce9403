package link

import (
	"strings"

	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/internal/amqpclient"
	"github.com/warrenmq/warren/internal/message"
)

// maxProvenNames bounds each set of names, which starts again when it is full.
const maxProvenNames = 10_000

// proven is what a destination has accepted on its present channel, of all that it could refuse a message for.
type proven struct {
	exchanges, userIDs, routingKeys nameSet
	// bodyBytes is the largest body, and expirationDigits the longest expiration.
	bodyBytes, expirationDigits int
	// checksKeys is set once the destination has shown that the user has topic permissions.
	checksKeys bool
}

type nameSet map[string]bool

func (s *nameSet) add(name []byte) {
	if *s == nil || len(*s) == maxProvenNames {
		*s = nameSet{}
	}
	(*s)[string(name)] = true
}

func (p *proven) covers(m *amqpclient.Message, properties *message.Properties) bool {
	switch {
	case !p.exchanges[string(m.Exchange)]:
	case len(m.Body) > p.bodyBytes:
	case len(properties.Expiration) > p.expirationDigits:
	case properties.Has(message.FlagUserID) && !p.userIDs[string(properties.UserID)]:
	case p.checksKeys && !p.routingKeys[string(m.RoutingKey)]:
	default:
		return true
	}
	return false
}

func (p *proven) add(m *amqpclient.Message, properties *message.Properties) {
	p.exchanges.add(m.Exchange)
	p.routingKeys.add(m.RoutingKey)
	if properties.Has(message.FlagUserID) {
		p.userIDs.add(properties.UserID)
	}
	p.bodyBytes = max(p.bodyBytes, len(m.Body))
	p.expirationDigits = max(p.expirationDigits, len(properties.Expiration))
}

// forget starts again after a refusal, as what was accepted may no longer be.
func (p *proven) forget(refusal error) {
	*p = proven{checksKeys: p.checksKeys || refusesTopic(refusal)}
}

// refusesTopic reports whether a refusal is for a routing key. Only its text tells that from one for the exchange.
func refusesTopic(refusal error) bool {
	return refusedWith(refusal, wire.AccessRefused) && strings.Contains(refusal.Error(), "access to topic")
}
