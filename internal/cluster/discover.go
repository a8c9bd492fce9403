package cluster

import (
	"context"
	"net"
	"net/netip"
	"slices"
	"sync"
)

// Resolver is the part of a [net.Resolver] that a node uses.
type Resolver interface {
	LookupNetIP(ctx context.Context, network, host string) ([]netip.Addr, error)
}

// probed is what came of asking the node at an address who it is.
type probed struct {
	greeting
	// dialled is the address that was asked, and failure why it did not answer.
	dialled string
	failure error
}

// probe asks the nodes at some addresses who they are. A host name stands for a node at each of its addresses.
func (g *greeter) probe(ctx context.Context, addresses []string) []probed {
	found := make([][]probed, len(addresses))
	var group sync.WaitGroup
	for i, address := range addresses {
		group.Go(func() { found[i] = g.probeHost(ctx, address) })
	}
	group.Wait()
	return slices.Concat(found...)
}

func (g *greeter) probeHost(ctx context.Context, address string) []probed {
	host, port, _ := net.SplitHostPort(address) // The configuration has checked it.
	lookUp, cancel := context.WithTimeout(ctx, g.env.patience())
	defer cancel()
	ips, err := g.resolver.LookupNetIP(lookUp, "ip", host)
	if err != nil {
		return []probed{{dialled: address, failure: err}}
	}
	slices.SortFunc(ips, netip.Addr.Compare)
	results := make([]probed, len(ips))
	var group sync.WaitGroup
	for i, ip := range ips {
		group.Go(func() { results[i] = g.probeAddress(ctx, net.JoinHostPort(ip.Unmap().String(), port)) })
	}
	group.Wait()
	if len(results) == 1 {
		results[0].dialled = address // The name outlasts what it points to, and is what the operator knows.
	}
	return withoutUnusedFamily(results, ips)
}

func (g *greeter) probeAddress(ctx context.Context, address string) probed {
	reply, err := g.ask(ctx, address, probing)
	return probed{reply.From, address, err}
}

// withoutUnusedFamily drops a name's IPv6 addresses if only IPv4 ones answer, and
// the reverse: a name such as localhost has both, and its node may listen on one.
func withoutUnusedFamily(results []probed, ips []netip.Addr) (kept []probed) {
	answered := map[bool]bool{}
	for i, c := range results {
		if c.failure == nil {
			answered[ips[i].Unmap().Is4()] = true
		}
	}
	for i, c := range results {
		if len(answered) == 0 || answered[ips[i].Unmap().Is4()] {
			kept = append(kept, c)
		}
	}
	return kept
}
