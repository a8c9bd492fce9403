package v1

import (
	"net/url"
	"strings"

	"github.com/warrenmq/warren/amqp/v1/frame"
	"github.com/warrenmq/warren/internal/message"
)

const (
	exchangeAddress   = "/exchanges/"
	managementAddress = "/management"
	maxNameBytes      = 255
)

// destination is what an address names.
type destination struct {
	exchange, key string
	// queue is set if that is what it names, and then the key is too.
	queue string
	// keyInSubject says that each message has its own key.
	keyInSubject bool
	// declares says that a link to it creates the queue, if there is none.
	declares bool
}

func errBadAddress(address string) error {
	return frame.Errorf(frame.InvalidField, "Attach refused: the address %.200q is not /queues/QUEUE, /exchanges/EXCHANGE or /exchanges/EXCHANGE/KEY", address)
}

func toQueue(name string) destination { return destination{key: name, queue: name} }

func (d destination) isValid() bool {
	return max(len(d.exchange), len(d.key)) <= maxNameBytes && (d.exchange != "" || d.queue != "" || d.keyInSubject)
}

// parseAddress takes RabbitMQ 4's addresses, whose names are percent-encoded.
func parseAddress(address string) (d destination, valid bool) {
	if escaped, isQueue := strings.CutPrefix(address, message.QueueAddress); isQueue {
		name, err := url.PathUnescape(escaped)
		d = toQueue(name)
		return d, err == nil && d.isValid()
	}
	escaped, isExchange := strings.CutPrefix(address, exchangeAddress)
	escapedExchange, escapedKey, _ := strings.Cut(escaped, "/")
	exchange, exchangeErr := url.PathUnescape(escapedExchange)
	key, keyErr := url.PathUnescape(escapedKey)
	d = destination{exchange: exchange, key: key}
	return d, isExchange && exchangeErr == nil && keyErr == nil && !strings.Contains(escapedKey, "/") && exchange != "amq.default" && d.isValid()
}

// parseLinkAddress also takes RabbitMQ 3's, which RabbitMQ 4 still does.
func parseLinkAddress(address string) (d destination, valid bool) {
	if strings.HasPrefix(address, message.QueueAddress) || strings.HasPrefix(address, exchangeAddress) {
		return parseAddress(address)
	}
	parts := strings.Split(address, "/")
	part := func(place int) string { return strings.ReplaceAll(parts[place], "%2F", "/") }
	matches := func(length int, prefix string) bool {
		return len(parts) == length && strings.HasPrefix(address, prefix)
	}
	switch {
	case parts[0] != "":
		d = toQueue(strings.ReplaceAll(address, "%2F", "/"))
		d.declares = true
	case matches(3, "/queue/"):
		d = toQueue(part(2))
		d.declares = true
	case matches(4, "/amq/queue/"):
		d = toQueue(part(3))
	case address == "/queue":
		d.keyInSubject = true
	case matches(3, "/topic/"):
		d = destination{exchange: "amq.topic", key: part(2)}
	case matches(3, "/exchange/"):
		d = destination{exchange: part(2), keyInSubject: true}
	case matches(4, "/exchange/"):
		d = destination{exchange: part(2), key: part(3), keyInSubject: part(3) == ""}
	}
	return d, d.isValid()
}
