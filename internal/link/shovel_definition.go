package link

import (
	"fmt"
	"math"
	"net/url"
	"time"

	"github.com/warrenmq/warren/internal/message"
)

const (
	defaultShovelPrefetch = 1000
	defaultShovelDelay    = 5 * time.Second
	maxShovelDelay        = 24 * time.Hour

	protocolAMQP   = "amqp091"
	protocolAMQP10 = "amqp10"
	protocolLocal  = "local"
)

// What src-delete-after can be, besides a count.
const (
	deleteNever       = -1
	deleteQueueLength = -2
)

// shovelDefinition is what a shovel's keys say.
type shovelDefinition struct {
	source, destination shovelEnd
	consumerArguments   message.Table
	prefetch            int
	ackMode             string
	reconnectDelay      time.Duration
	deleteAfter         int64

	addForwardHeaders, addTimestamp bool
	properties                      []func(*message.Properties)
	// annotations are for an amqp10 destination.
	annotations message.Table
}

// shovelEnd is a source or a destination.
type shovelEnd struct {
	protocol string
	uris     []URI
	queue    string
	// exchange and key are nil unless given, as both may be empty.
	exchange, key  *string
	queueArguments message.Table
	predeclared    bool
}

// parseShovel checks a definition. Its error is a KeyErrors.
func (l Limits) parseShovel(definition message.Table, administrator bool) (*shovelDefinition, error) {
	keys := &shovelKeys{given: definition}
	d := &shovelDefinition{
		source:            l.parseShovelEnd(keys, "src-", administrator),
		destination:       l.parseShovelEnd(keys, "dest-", administrator),
		consumerArguments: keys.arguments("src-consumer-args"),
		prefetch:          int(keys.integer(keys.either("src-prefetch-count", "prefetch-count"), defaultShovelPrefetch, math.MaxUint16)),
		ackMode:           keys.choice("ack-mode", "on-confirm", "on-publish", "no-ack"),
		reconnectDelay:    keys.reconnectDelay(),
		addForwardHeaders: keys.boolean(keys.either("dest-add-forward-headers", "add-forward-headers")),
		addTimestamp:      keys.boolean(keys.either("dest-add-timestamp-header", "add-timestamp-header")),
		properties:        keys.properties(keys.either("dest-publish-properties", "publish-properties")),
	}
	if d.prefetch == 0 { // AMQP's "no limit".
		d.prefetch = math.MaxUint16
	}
	deleteKey := keys.either("src-delete-after", "delete-after")
	d.deleteAfter = keys.deleteAfter(deleteKey)
	if d.deleteAfter >= 0 && d.ackMode == "no-ack" {
		keys.fail(deleteKey, "a count cannot go with the ack-mode no-ack")
	}
	if d.deleteAfter == deleteQueueLength && d.source.protocol == protocolAMQP10 {
		keys.fail(deleteKey, "an amqp10 source does not tell its length")
	}
	if d.destination.protocol == protocolAMQP10 {
		d.annotations = keys.annotations()
	}
	if d.source.queue == "" && d.source.exchange == nil && !keys.failed("src-queue", "src-exchange", "src-address") {
		keys.fail("src-queue", "it or src-exchange is required")
	}
	// RabbitMQ marks its plugins' own shovels with these, and exports them.
	keys.boolean("internal")
	keys.table("internal_owner")
	if problems := keys.finish(); len(problems) > 0 {
		return nil, problems
	}
	return d, nil
}

func (l Limits) parseShovelEnd(keys *shovelKeys, prefix string, administrator bool) shovelEnd {
	end := shovelEnd{
		protocol: keys.choice(prefix+"protocol", protocolAMQP, protocolAMQP10, protocolLocal),
		exchange: keys.name(prefix + "exchange"), key: keys.name(prefix + "exchange-key"),
		queueArguments: keys.arguments(prefix + "queue-args"), predeclared: keys.boolean(prefix + "predeclared"),
	}
	switch queue := keys.name(prefix + "queue"); {
	case queue == nil:
	case *queue == "":
		keys.fail(prefix+"queue", "want a queue's name")
	case end.exchange != nil:
		keys.fail(prefix+"queue", "it cannot go with "+prefix+"exchange")
	default:
		end.queue, end.key = *queue, nil
	}
	uriKey := prefix + "uri"
	texts := keys.texts(uriKey)
	if texts == nil {
		return end
	}
	if end.protocol == protocolLocal {
		for i, text := range texts {
			texts[i] = withoutHost(text)
		}
	}
	var err error
	if end.uris, err = l.parseURIs(uriKey, texts, administrator); err != nil {
		keys.problems = append(keys.problems, &KeyError{uriKey, err})
	}
	if end.protocol == protocolAMQP10 {
		parseAMQP10End(keys, prefix, &end, texts)
	}
	return end
}

// withoutHost keeps a URI's user and virtual host, which are all that the local protocol reads.
func withoutHost(text string) string {
	uri, err := ParseURI(text)
	parts, partsErr := url.Parse(text)
	if err != nil || partsErr != nil || uri.Local {
		return text
	}
	credentials := ""
	if parts.User != nil {
		credentials = parts.User.String() + "@"
	}
	return "amqp://" + credentials + "/" + url.PathEscape(uri.VHost)
}

// parseAMQP10End takes the end's address for its queue.
func parseAMQP10End(keys *shovelKeys, prefix string, end *shovelEnd, uriTexts []string) {
	if end.queue != "" || end.exchange != nil {
		keys.fail(prefix+"protocol", "amqp10 takes "+prefix+"address, and no queue or exchange")
	}
	if end.queue = textOrEmpty(keys.name(prefix + "address")); end.queue == "" && !keys.failed(prefix+"address") {
		keys.fail(prefix+"address", "it is required")
	}
	for i := range end.uris {
		var err error
		if end.uris[i].amqp10, err = asAMQP10(end.uris[i], uriTexts[i]); err != nil {
			keys.fail(prefix+"uri", err.Error())
		}
	}
}

// annotations reads those that a shovel adds for an amqp10 destination. As RabbitMQ 4.2's, it leaves the bare message alone.
func (k *shovelKeys) annotations() message.Table {
	for _, key := range []string{"dest-properties", "dest-application-properties"} {
		if len(k.table(key)) > 0 {
			k.fail(key, "a shovel does not change an AMQP 1.0 message's own sections: use dest-message-annotations")
		}
	}
	return k.table("dest-message-annotations")
}

// reconnectDelay is negative for RabbitMQ's 0, which means not to reconnect.
func (k *shovelKeys) reconnectDelay() time.Duration {
	const key = "reconnect-delay"
	value, given := k.take(key)
	if !given {
		return defaultShovelDelay
	}
	seconds, isNumber := numberOf(value)
	if !isNumber || seconds < 0 || seconds > maxShovelDelay.Seconds() {
		k.fail(key, fmt.Sprintf("want a number of seconds from 0 to %.0f", maxShovelDelay.Seconds()))
	}
	if seconds == 0 {
		return -1
	}
	return max(time.Duration(seconds*float64(time.Second)), time.Millisecond)
}

func (k *shovelKeys) deleteAfter(key string) int64 {
	value, given := k.take(key)
	switch word, _ := value.AsString(); {
	case !given, word == "never":
		return deleteNever
	case word == "queue-length":
		return deleteQueueLength
	}
	count, isCount := countOf(value)
	if !isCount {
		k.fail(key, "want never, queue-length or a number of messages")
		return deleteNever
	}
	return count
}

// properties returns a function for each property that the shovel overwrites.
func (k *shovelKeys) properties(key string) (setters []func(*message.Properties)) {
	table := k.table(key)
	keys := &shovelKeys{given: table}
	add := func(name string, flag uint16, set func(*message.Properties)) {
		if value, _ := table.Get(name); value.Kind() != message.KindVoid {
			setters = append(setters, func(p *message.Properties) { p.Flags |= flag; set(p) })
		}
	}
	for _, property := range textProperties {
		if text := keys.name(property.name); text != nil {
			value := []byte(*text)
			add(property.name, property.flag, func(p *message.Properties) { *property.field(p) = value })
		}
	}
	mode, priority := keys.integer("delivery_mode", 0, message.Persistent), keys.integer("priority", 0, math.MaxUint8)
	timestamp := keys.integer("timestamp", 0, math.MaxInt64)
	expiration := fmt.Append(nil, keys.integer("expiration", 0, math.MaxInt64))
	add("delivery_mode", message.FlagDeliveryMode, func(p *message.Properties) { p.DeliveryMode = uint8(mode) })
	add("priority", message.FlagPriority, func(p *message.Properties) { p.Priority = uint8(priority) })
	add("timestamp", message.FlagTimestamp, func(p *message.Properties) { p.Timestamp = uint64(timestamp) })
	add("expiration", message.FlagExpiration, func(p *message.Properties) { p.Expiration = expiration })
	if problems := keys.finish(); len(problems) > 0 {
		k.fail(key, problems.Error())
	}
	return setters
}

var textProperties = []struct {
	name  string
	flag  uint16
	field func(*message.Properties) *[]byte
}{
	{"content_type", message.FlagContentType, func(p *message.Properties) *[]byte { return &p.ContentType }},
	{"content_encoding", message.FlagContentEncoding, func(p *message.Properties) *[]byte { return &p.ContentEncoding }},
	{"correlation_id", message.FlagCorrelationID, func(p *message.Properties) *[]byte { return &p.CorrelationID }},
	{"reply_to", message.FlagReplyTo, func(p *message.Properties) *[]byte { return &p.ReplyTo }},
	{"message_id", message.FlagMessageID, func(p *message.Properties) *[]byte { return &p.MessageID }},
	{"type", message.FlagType, func(p *message.Properties) *[]byte { return &p.Type }},
	{"user_id", message.FlagUserID, func(p *message.Properties) *[]byte { return &p.UserID }},
	{"app_id", message.FlagAppID, func(p *message.Properties) *[]byte { return &p.AppID }},
	{"cluster_id", message.FlagClusterID, func(p *message.Properties) *[]byte { return &p.ClusterID }},
}
