package cluster

import (
	"net"
	"slices"
	"strings"

	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/cluster/consensus"
	"github.com/warrenmq/warren/internal/mesh"
	"github.com/warrenmq/warren/internal/meta"
)

// quorum says which side of a partition this node is on.
type quorum struct {
	metadata *metadata
	group    *consensus.Group
	peers    *mesh.Peers
	// The rest are from Options.
	ignorePartitions bool
	pauseMinority    bool
	pauseIfAllDown   []string
}

// discNodes counts the disc nodes, and those of them that are up, this one
// included. One that is still joining has no vote, and does not count.
func (q *quorum) discNodes() (total, up int) {
	configuration := q.group.Configuration()
	for _, member := range q.metadata.members() {
		if member.RAM || len(configuration) > 0 && !configuration.IsVoter(member.ID) {
			continue
		}
		total++
		if q.peers.IsUp(member.ID) {
			up++
		}
	}
	return total, up
}

func (q *quorum) inMinority() bool {
	total, up := q.discNodes()
	return 2*up <= total
}

// isIndispensable reports whether every majority includes this node, as when it is one of two voters.
func (q *quorum) isIndispensable() bool {
	voters := q.group.Configuration().Voters()
	return len(voters) <= 2 && slices.Contains(voters, q.metadata.self)
}

// certainty is that of a node with no lease.
func (q *quorum) certainty(log *consensus.Store) broker.Certainty {
	identity := log.Identity()
	// A node that is fetching a lost log passes through old configurations.
	indispensable := q.isIndispensable() && !identity.Amnesiac && !q.metadata.parted.Load()
	switch {
	case indispensable && !identity.MayHaveLost && log.LastCommand() <= q.metadata.applied():
		return broker.Current // No change can be answered before it is in this node's log.
	case indispensable || q.ignorePartitions:
		return broker.Assumed
	default:
		return broker.Unsure
	}
}

// paused reports whether the node is to serve no client.
func (q *quorum) paused() bool {
	if len(q.pauseIfAllDown) == 0 {
		return q.pauseMinority && q.inMinority()
	}
	var listed []*meta.Node
	for _, name := range q.pauseIfAllDown {
		listed = append(listed, membersCalled(name, q.metadata.members())...)
	}
	if len(listed) == 0 {
		return q.inMinority() // A list that names nobody must not mean that every side goes on.
	}
	return !slices.ContainsFunc(listed, func(member *meta.Node) bool { return q.peers.IsUp(member.ID) })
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
