package cluster

import (
	"errors"
	"fmt"
	"slices"

	"github.com/warrenmq/warren/internal/meta"
)

var errNoIdentity = errors.New("the node's cluster identity is missing or damaged: start it under the --node-name that it had, " +
	"or run warren cluster recover on its data directory to serve it alone")

// recallIdentity is for a member whose cluster log is gone. Its metadata has its ID, and any other member has the cluster's.
func (n *Node) recallIdentity() (identity, error) {
	who := identity{Addresses: map[string]string{}}
	members := n.meta.List(meta.KindNode)
	for _, entity := range members {
		member := entity.(*meta.Node)
		if who.Addresses[member.ID] = member.Address; member.Name == n.options.Name {
			who.ID = member.ID
		}
	}
	if who.ID == "" || len(members) == 1 {
		return who, errNoIdentity
	}
	n.greeting.Store(&greeting{ID: who.ID, Name: n.options.Name})
	addresses := slices.Clone(n.options.Join)
	for id, address := range who.Addresses {
		if id != who.ID {
			addresses = append(addresses, address)
		}
	}
	// Its own port takes no calls yet.
	addresses = slices.DeleteFunc(addresses, func(address string) bool { return address == n.options.Address })
	var complaints complaints
	for {
		answers := n.probe(n.starting, addresses)
		if at := slices.IndexFunc(answers, func(a contact) bool { return a.Cluster != "" && who.Addresses[a.ID] != "" }); at >= 0 {
			who.Cluster = answers[at].Cluster
			return who, nil
		} else if complaints.due("") {
			n.logger.Warn("the node's cluster identity is missing or damaged: waiting for another member to tell it. " +
				"If they are all lost for good, stop it and run warren cluster recover")
		}
		if n.pause(n.pace(), n.starting.Done()); n.starting.Err() != nil {
			return who, fmt.Errorf("stopped while waiting for another member: %w", n.starting.Err())
		}
	}
}
