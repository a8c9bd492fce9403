package migrate

import (
	"crypto/sha256"
	"fmt"

	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/link"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/meta"
)

// The headers that keep what a move cannot.
const (
	exchangeHeader = "x-original-exchange"
	userIDHeader   = "x-original-user-id"
)

func funnelOf(queue string) string {
	digest := sha256.Sum256([]byte(queue))
	return fmt.Sprintf("%s%x", namePrefix, digest[:16])
}

// declareFunnel makes a fanout exchange that leads to the queue alone. The default exchange would
// replace the routing key, which consumers and dead-lettering go by, and would send copies to the
// queues that a CC header names. It goes if the queue does, so no alternate exchange takes over.
func declareFunnel(conn link.Conn, queue string) (err error) {
	name := funnelOf(queue)
	if err = conn.DeclareExchange(broker.ExchangeDeclaration{Name: name, Type: "fanout", AutoDelete: true}); err != nil {
		return err
	}
	if err = conn.Bind(meta.Binding{Source: name, Destination: queue}); err != nil {
		_ = conn.DeleteExchange(broker.ExchangeDeletion{Name: name}) // The refusal matters more.
	}
	return err
}

// redirect sends messages to the funnel. One that is moved again keeps its first exchange's name.
func redirect(funnel string, userIDToHeader bool) func(*message.Message, bool) bool {
	exchange := []byte(funnel)
	return func(m *message.Message, _ bool) bool {
		var properties message.Properties
		if properties.Parse(m.Properties) == nil {
			hideUser := userIDToHeader && properties.Has(message.FlagUserID)
			if hideUser {
				properties.Flags &^= message.FlagUserID
			}
			m.Properties = properties.Append(nil)
			m.EditHeaders(func(headers message.Table) message.Table {
				if hideUser {
					headers = headers.With(userIDHeader, message.String(string(properties.UserID)))
				}
				if _, movedBefore := headers.Get(exchangeHeader); movedBefore && string(m.Exchange) == funnel {
					return headers
				}
				return headers.With(exchangeHeader, message.String(string(m.Exchange)))
			})
		}
		m.Exchange = exchange
		return true
	}
}
