package link

import (
	"slices"

	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/meta"
	"github.com/warrenmq/warren/internal/routing"
)

// upstreamBinding is one or more bindings downstream, as the upstream is to have them.
type upstreamBinding struct {
	key       string
	arguments message.Table
	// hops is how many links a message may cross to meet it, and trail the sites that it has come through.
	hops  int64
	trail []message.Value
}

// bindingSet is keyed by all of a binding's parts.
type bindingSet map[string]*upstreamBinding

// wantedUpstream lets a binding travel as far as a message could come to meet it, and never back.
func (l *exchangeLink) wantedUpstream(bindings []*meta.Binding, there routing.Site) bindingSet {
	wanted := bindingSet{}
	for _, binding := range bindings {
		b := &upstreamBinding{key: binding.RoutingKey, arguments: widen(binding.Arguments.Without(routing.BoundFromArgument)), hops: l.maxHops}
		if trail := trailOf(binding.Arguments, routing.BoundFromArgument); len(trail) > 0 {
			b.hops = min(b.hops, hopsOf(trail[0])-1)
			if b.hops < 1 || there.IsOn(trail) {
				continue
			}
			if b.hops > 1 {
				b.trail = sitesOf(trail)
			}
		}
		parts := meta.Binding{RoutingKey: b.key, Arguments: withStep(b.arguments, routing.BoundFromArgument, message.Int64(b.hops), b.trail)}
		wanted[parts.Key().Detail] = b
	}
	return wanted
}

func hopsOf(step message.Value) int64 {
	fields, _ := step.AsTable()
	value, _ := fields.Get("hops")
	hops, _ := value.AsInt()
	return max(hops, 0)
}

// sitesOf drops the gates' names from a trail. A new gate downstream would otherwise
// call for a new one here, and so on round a ring for ever.
func sitesOf(trail []message.Value) (sites []message.Value) {
	for _, step := range trail {
		fields, _ := step.AsTable()
		sites = append(sites, message.Nested(fields.Without("exchange").Without("hops").Sorted()))
	}
	return sites
}

// widen keeps a headers exchange from asking messages for an x-bound-from. It lets more cross, which this end sorts out.
func widen(arguments message.Table) message.Table {
	value, _ := arguments.Get("x-match")
	if mode, _ := value.AsString(); mode == "all-with-x" {
		return arguments.With("x-match", message.String("all"))
	}
	return arguments
}

// argumentsFrom adds this site to the trail. RabbitMQ needs the two gates' bindings to differ if it is to pass them on.
func (b *upstreamBinding) argumentsFrom(here routing.Site, gate string) message.Table {
	step := message.Table{{Name: "hops", Value: message.Int64(b.hops)}}
	// One that goes no further has no use for more.
	if b.hops > 1 {
		step = slices.Concat(siteFields(here), message.Table{{Name: "exchange", Value: message.String(here.VHost + ":" + gate)}}, step)
	}
	return withStep(b.arguments, routing.BoundFromArgument, message.Nested(step), b.trail)
}
