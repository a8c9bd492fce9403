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

// contact is what came of asking the node at an address who it is.
type contact struct {
	answer
	// dialled is the address that was asked, and failure why it did not answer.
	dialled string
	failure error
}

// probe asks the nodes at some addresses who they are. A host name stands for a node at each of its addresses.
func (n *Node) probe(ctx context.Context, addresses []string) []contact {
	found := make([][]contact, len(addresses))
	var group sync.WaitGroup
	for i, address := range addresses {
		group.Go(func() { found[i] = n.probeHost(ctx, address) })
	}
	group.Wait()
	return slices.Concat(found...)
}

func (n *Node) probeHost(ctx context.Context, address string) []contact {
	host, port, _ := net.SplitHostPort(address) // The configuration has checked it.
	lookUp, cancel := context.WithTimeout(ctx, n.patience())
	defer cancel()
	ips, err := n.options.Resolver.LookupNetIP(lookUp, "ip", host)
	if err != nil {
		return []contact{{dialled: address, failure: err}}
	}
	slices.SortFunc(ips, netip.Addr.Compare)
	contacts := make([]contact, len(ips))
	var group sync.WaitGroup
	for i, ip := range ips {
		group.Go(func() { contacts[i] = n.probeAddress(ctx, net.JoinHostPort(ip.Unmap().String(), port)) })
	}
	group.Wait()
	if len(contacts) == 1 {
		contacts[0].dialled = address // The name outlasts what it points to, and is what the operator knows.
	}
	return withoutUnusedFamily(contacts, ips)
}

func (n *Node) probeAddress(ctx context.Context, address string) contact {
	conn, reply, err := n.greet(ctx, address, probing, "")
	if conn != nil {
		conn.Close()
	}
	return contact{reply, address, err}
}

// withoutUnusedFamily drops a name's IPv6 addresses if only IPv4 ones answer, and
// the reverse: a name such as localhost has both, and its node may listen on one.
func withoutUnusedFamily(contacts []contact, ips []netip.Addr) (kept []contact) {
	answered := map[bool]bool{}
	for i, c := range contacts {
		if c.failure == nil {
			answered[ips[i].Unmap().Is4()] = true
		}
	}
	for i, c := range contacts {
		if len(answered) == 0 || answered[ips[i].Unmap().Is4()] {
			kept = append(kept, c)
		}
	}
	return kept
}
