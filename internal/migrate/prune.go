package migrate

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/warrenmq/warren/internal/definitions"
	"github.com/warrenmq/warren/internal/link"
)

var exchangeTypes = []string{"direct", "fanout", "topic", "headers", "x-consistent-hash", "x-delayed-message", "x-local-random", "x-message-deduplication"}

// unsupported says why Warren cannot have an entry, if that is plain without trying.
func unsupported(e *entry) string {
	switch {
	case e.section == "global_parameters" && (e.Name == "cluster_name" || e.Name == "internal_cluster_id"):
		return "Warren keeps its own identity, or federation between the two brokers would take each message for a loop."
	case has(e.Arguments, "x-internal-purpose"):
		return "Federation links declare these for themselves."
	case e.section == "queues" && strings.HasPrefix(string(e.Name), "amq."):
		return "Queues that the broker named belong to their clients, which declare new ones."
	case e.section == "exchanges" && !slices.Contains(exchangeTypes, e.Type):
		return fmt.Sprintf("Warren has no exchanges of type %s.", e.Type)
	}
	return ""
}

func (e *entry) isLink() bool {
	return e.Component == "shovel" || strings.HasPrefix(e.Component, "federation-upstream")
}

// startsLink holds back what would take messages before Warren has consumers for them.
// A federation policy does nothing without its upstreams.
func startsLink(e *entry) string {
	if e.isLink() {
		return "Shovels and federation upstreams would start at once, and compete with RabbitMQ's. Copy them with --links once the consumers have moved."
	}
	return ""
}

// leaveOut drops the entries for which there is a reason, and the bindings that lose an end.
func (p *Plan) leaveOut(reasonFor func(*entry) string) {
	gone := map[identity]bool{}
	p.entries = slices.DeleteFunc(p.entries, func(e *entry) bool {
		reason := reasonFor(e)
		if reason == "" && e.section == "bindings" &&
			(gone[identity{"exchanges", e.VHost, e.Source}] || gone[identity{e.DestinationType + "s", e.VHost, e.Destination}]) {
			reason = "One end of the binding is left out."
		}
		if reason != "" {
			gone[e.identity()] = true
			p.note(LeftOut, reason, e.String())
		}
		return reason != ""
	})
}

// maxRefusals bounds a rehearsal, which starts again after each.
const maxRefusals = 1000

var refusedLine = regexp.MustCompile(`(?s)^line (\d+): (.*)`)

// rehearse leaves out each entry of the plan that a broker would refuse. So a dry run goes by the same rules as the real one.
func (p *Plan) rehearse() (err error) {
	for range maxRefusals {
		document, byLine := encode(p.entries)
		if err = definitions.Check(document); err == nil {
			return nil
		}
		refusal := refusedLine.FindStringSubmatch(err.Error())
		if refusal == nil {
			return err
		}
		line, _ := strconv.Atoi(refusal[1])
		if byLine[line] == nil {
			return err
		}
		reasons := map[*entry]string{byLine[line]: "Warren refuses " + link.Redact(refusal[2])}
		if permission := p.narrowedBy(byLine[line]); permission != nil {
			reasons[permission] = "A topic permission that narrows it is left out, and without that it would allow every routing key."
		}
		p.leaveOut(func(e *entry) string { return reasons[e] })
	}
	return fmt.Errorf("more than %d of the definitions are refused; the last: %w", maxRefusals, err)
}

// narrowedBy returns the permission that an entry narrows, if that is a topic permission.
func (p *Plan) narrowedBy(topic *entry) *entry {
	for _, e := range p.entries {
		if topic.section == "topic_permissions" && e.section == "permissions" && e.User == topic.User && e.VHost == topic.VHost {
			return e
		}
	}
	return nil
}
