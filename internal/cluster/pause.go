package cluster

import (
	"net"
	"slices"
	"strings"

	"github.com/warrenmq/warren/internal/meta"
)

// Paused implements broker.Cluster.
func (n *Node) Paused() bool {
	if len(n.options.PauseIfAllDown) == 0 {
		return n.options.PauseMinority && n.inMinority()
	}
	var listed []*meta.Node
	for _, name := range n.options.PauseIfAllDown {
		listed = append(listed, membersCalled(name, *n.members.Load())...)
	}
	if len(listed) == 0 {
		return n.inMinority() // A list that names nobody must not mean that every side goes on.
	}
	return !slices.ContainsFunc(listed, func(member *meta.Node) bool { return member.ID == n.id() || n.peers.get(member.ID) != nil })
}

// membersCalled returns the member with a name. If there is none, it takes the
// name for RabbitMQ's NAME@HOST, and returns the members on that host.
func membersCalled(name string, members []*meta.Node) (found []*meta.Node) {
	if at := slices.IndexFunc(members, func(member *meta.Node) bool { return member.Name == name }); at >= 0 {
		return members[at : at+1]
	}
	host := hostOf(name)
	for _, member := range members {
		if strings.EqualFold(hostOf(member.Name), host) || strings.EqualFold(hostOf(member.Address), host) {
			found = append(found, member)
		}
	}
	return found
}

// hostOf takes the host from [NAME@]HOST[:PORT].
func hostOf(name string) string {
	name = name[strings.LastIndexByte(name, '@')+1:]
	if host, _, err := net.SplitHostPort(name); err == nil {
		return host
	}
	return name
}
