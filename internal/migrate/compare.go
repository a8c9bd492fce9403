package migrate

import (
	"fmt"
	"slices"
	"strings"

	"github.com/warrenmq/warren/internal/config"
	"github.com/warrenmq/warren/internal/definitions"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/policy"
)

// compareEntries notes how the entries that are copied will behave differently.
func (p *Plan) compareEntries(from source, to target) {
	for _, e := range p.entries {
		switch e.section {
		case "users":
			p.compareUser(e, to)
		case "parameters", "policies":
			p.compareParameter(e)
			p.compareMirroring(e, to)
		case "queues":
			p.compareQueue(e, from, to)
		case "exchanges":
			p.compareExchange(e)
		}
		if present := to.present[e.identity()]; present != nil && (e.section == "queues" || e.section == "exchanges") && !alike(e, present) {
			p.note(Different, "Warren already has one of this name with other settings, and keeps it.", e.String())
		}
	}
}

func alike(a, b *entry) bool {
	const typeKey = "x-queue-type"
	ours, theirs := message.Table(a.Arguments).With(typeKey, message.Void()), message.Table(b.Arguments).With(typeKey, message.Void())
	sorted := func(table message.Table) string {
		text, _ := definitions.Table(slices.SortedFunc(slices.Values(table), func(x, y message.Field) int { return strings.Compare(x.Name, y.Name) })).MarshalJSON()
		return string(text)
	}
	return a.queueType() == b.queueType() && a.Durable == b.Durable && a.AutoDelete == b.AutoDelete && sorted(ours) == sorted(theirs)
}

func (p *Plan) compareUser(e *entry, to target) {
	if e.PasswordHash == "" {
		p.note(Different, "A user with no password can log in only by client certificate, or through a backend that you set up.", e.String())
	}
	if present := to.present[e.identity()]; present != nil && present.PasswordHash != e.PasswordHash {
		p.note(Different, "Warren has this user already, who gets RabbitMQ's password and tags.", e.String())
	}
}

func (p *Plan) compareParameter(e *entry) {
	if e.isLink() {
		p.note(Different, "These links run on Warren as well as on RabbitMQ, until you delete them there. A URI with no host now means Warren.", e.String())
	}
}

const oneCopy = "Warren has one node, so these have one copy until more nodes join."

func (p *Plan) compareMirroring(e *entry, to target) {
	definition := e.policy()
	if has(definition, "ha-promote-on-shutdown") || has(definition, "ha-promote-on-failure") {
		p.note(Inactive, "ha-promote-on-* has no effect. An unsynchronised mirror serves only after warren queues recover.", e.String())
	}
	if !has(definition, "ha-mode") {
		return
	}
	p.note(Different, "A mirrored queue needs a majority of its copies, as a quorum queue does. Only durable queues are mirrored.", e.String())
	if len(to.nodes) == 1 {
		p.note(Different, oneCopy, e.String())
	}
	if count, _ := valueOf(definition, "ha-params").AsInt(); count == 2 {
		p.note(Different, "ha-params 2 gives three copies, as two survive no failure.", e.String())
	}
	names, _ := valueOf(definition, "ha-params").AsArray()
	for _, item := range names {
		if name, _ := item.AsString(); !slices.ContainsFunc(to.nodes, func(n node) bool { return n.Name == name }) {
			p.note(Different, "The policy names a node that Warren does not have, so no mirror goes there.", fmt.Sprintf("%s: %s", e, name))
		}
	}
}

func (p *Plan) compareQueue(e *entry, from source, to target) {
	if e.queueType() == policy.Stream {
		p.note(Different, "A drain copies a stream's messages, but not its readers' stored offsets or its producers' last IDs.", e.String())
	}
	if e.queueType() != policy.Quorum {
		return
	}
	p.note(Different, "On a quorum queue, a requeued message returns to its place, reject-publish refuses the first message over the limit, "+
		"and members are added up to the group size as nodes join.", e.String())
	if strings.HasPrefix(from.overview.Version, "3.") && !has(e.Arguments, "x-delivery-limit") {
		p.note(Different, "As on RabbitMQ 4, a quorum queue drops or dead-letters a message after 20 redeliveries, "+
			"unless a policy sets delivery-limit. -1 is no limit.", e.String())
	}
	if len(to.nodes) == 1 && len(from.nodes) > 1 {
		p.note(Different, oneCopy, e.String())
	}
}

func (p *Plan) compareExchange(e *entry) {
	if e.Type == "x-consistent-hash" || textOf(e.Arguments, "x-delayed-type") == "x-consistent-hash" {
		p.note(Different, "Hashing differs, so a key may reach another queue than on RabbitMQ. Empty the queues first if order by key matters.", e.String())
	}
	if e.Type == "x-delayed-message" {
		p.note(Different, "Messages that RabbitMQ is still delaying stay there. On Warren, mandatory does not return a delayed message.", e.String())
	}
}

var coveredProtocols = []string{"amqp", "amqp/ssl", "clustering", "clustering/ssl", "http", "https", "http/prometheus", "https/prometheus", "stream", "stream/ssl"}

// compareBrokers notes what RabbitMQ has that is not in its definitions.
func (p *Plan) compareBrokers(from source) {
	var plugins, protocols []string
	for _, n := range from.nodes {
		plugins = append(plugins, n.Plugins...)
	}
	for _, listener := range from.overview.Listeners {
		protocols = append(protocols, listener.Protocol)
	}
	for _, plugin := range beyond(slices.Clone(plugins), nil) {
		if strings.HasPrefix(plugin, "rabbitmq_auth_backend_") && slices.Contains(config.BuiltInPlugins, plugin) {
			p.note(Different, "Settings are not copied: give Warren the auth_* keys of these.", plugin)
		}
	}
	for _, plugin := range beyond(plugins, config.BuiltInPlugins) {
		p.note(LeftOut, "Warren has no plugins, and nothing built in does the work of these.", plugin)
	}
	for _, protocol := range beyond(slices.Clone(protocols), nil) {
		if strings.HasPrefix(protocol, "stream") {
			p.note(Different, "Settings are not copied: give Warren the stream.listeners.* keys for these.", protocol)
		}
	}
	for _, protocol := range beyond(protocols, coveredProtocols) {
		p.note(LeftOut, "RabbitMQ listens for these protocols, which Warren does not speak.", protocol)
	}
	for _, q := range from.queues {
		if q.Messages > 0 {
			p.Backlog = append(p.Backlog, q)
			p.note(LeftOut, "Messages stay on RabbitMQ until --drain moves them.",
				fmt.Sprintf("queue '%s' in vhost '%s' has %d", q.Name, q.VHost, q.Messages))
		}
	}
}

// beyond returns, once each, the names that are not covered.
func beyond(names, covered []string) []string {
	slices.Sort(names)
	return slices.DeleteFunc(slices.Compact(names), func(name string) bool { return slices.Contains(covered, name) })
}
