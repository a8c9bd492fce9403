package stats

import (
	"cmp"
	"slices"
	"strings"
)

// gathered is the nodes' answers to one query.
type gathered struct {
	query      Query
	reports    []*Report
	members    map[string]Node
	placements map[Key]Placement
}

// fill adds the figures to a snapshot that has what is declared.
func (g *gathered) fill(s *Snapshot) {
	for _, r := range g.reports {
		s.Past.add(&r.Past)
		s.Traffic = r.Traffic
		for _, entry := range r.Audit {
			entry.Node = r.Node.Name
			s.Audit = append(s.Audit, entry)
		}
		s.Connections = join(s.Connections, r.Connections)
		s.Channels = join(s.Channels, r.Channels)
		s.Consumers = join(s.Consumers, r.Consumers)
		s.Links = join(s.Links, r.Links)
		for _, reader := range r.Readers {
			reader.Node = r.Node.Name
			s.Readers = append(s.Readers, reader)
		}
	}
	if g.query.Parts.Has(Nodes) {
		s.Nodes = g.nodes()
	}
	g.fillQueues(s)
	g.fillExchanges(s)
	g.fillVHosts(s)
	markSingleActive(s.Consumers)
	if !g.query.Raw {
		s.sort()
	}
}

// join is append that does not copy the first list.
func join[T any](list, more []T) []T {
	if list == nil {
		return more
	}
	return append(list, more...)
}

func (g *gathered) nodes() (nodes []Node) {
	for _, r := range g.reports {
		nodes = append(nodes, r.Node)
	}
	for _, member := range g.members {
		if at := slices.IndexFunc(nodes, func(n Node) bool { return n.Name == member.Name }); at >= 0 {
			nodes[at].RAM = member.RAM
		} else if !g.query.Local {
			nodes = append(nodes, member)
		}
	}
	return nodes
}

func (g *gathered) fillQueues(s *Snapshot) {
	byKey := make(map[Key]*Queue, len(s.Queues))
	for i := range s.Queues {
		q := &s.Queues[i]
		key := Key{q.VHost, q.Name}
		placement := g.placements[key]
		byKey[key] = q
		q.State = Down // Unless a node reports that it serves it.
		q.Replicas, q.Raft = placement.Replicas, placement.Own
		q.Node = cmp.Or(placement.First, g.members[q.Node].Name, g.reports[0].Node.Name)
	}
	for _, r := range g.reports {
		for i := range r.Queues {
			if q := byKey[r.Queues[i].Key]; q != nil {
				q.addShare(r.Node.Name, &r.Queues[i])
			}
		}
	}
	for _, reader := range s.Readers {
		if q := byKey[reader.Stream]; q != nil {
			q.Readers = append(q.Readers, reader)
			if !reader.Stored {
				q.Depth.Consumers++
			}
		}
	}
	if g.query.Local {
		for _, q := range s.Queues {
			if q.State == Down && (q.Messages != Messages{} || q.Raft != nil) {
				s.Elsewhere = append(s.Elsewhere, q)
			}
		}
		s.Queues = slices.DeleteFunc(s.Queues, func(q Queue) bool { return q.State == Down })
	}
}

// addShare adds what one node knows of the queue.
func (q *Queue) addShare(node string, share *QueueShare) {
	q.Messages.add(&share.Messages)
	q.Exits.Add(&share.Exits)
	q.Stream.Overtaken += share.Stream.Overtaken
	for _, flow := range share.Flows {
		if at := slices.IndexFunc(q.Flows, func(f Flow) bool { return f.Exchange == flow.Exchange }); at >= 0 {
			q.Flows[at].Messages.add(&flow.Messages)
		} else {
			q.Flows = append(q.Flows, flow)
		}
	}
	if !share.Serves {
		return
	}
	q.Stream.First, q.Stream.Next, q.Stream.Segments = share.Stream.First, share.Stream.Next, share.Stream.Segments
	q.Node, q.State, q.Service = node, Running, share.Service
	q.Depth, q.IdleSince, q.Owner = share.Depth, share.IdleSince, share.Owner
	if !q.IdleSince.IsZero() {
		q.State = Idle
	}
}

func (g *gathered) fillExchanges(s *Snapshot) {
	byKey := make(map[Key]*Exchange, len(s.Exchanges))
	for i, x := range s.Exchanges {
		byKey[Key{x.VHost, x.Name}] = &s.Exchanges[i]
	}
	for _, r := range g.reports {
		for _, share := range r.Exchanges {
			if x := byKey[Key{share.VHost, share.Name}]; x != nil {
				x.PublishIn.add(share.PublishIn)
				x.PublishOut.add(share.PublishOut)
				x.Messages.add(&share.Messages)
			}
		}
	}
}

func (g *gathered) fillVHosts(s *Snapshot) {
	for i := range s.VHosts {
		v := &s.VHosts[i]
		for _, r := range g.reports {
			v.Add(r.VHosts[v.Name])
		}
		s.Total.Add(v)
	}
	for _, r := range g.reports {
		s.Total.Add(r.VHosts[""])
	}
}

// Add adds another's figures, unless it is nil.
func (v *VHost) Add(other *VHost) {
	if other == nil {
		return
	}
	v.Connections += other.Connections
	v.Channels += other.Channels
	v.Queues += other.Queues
	v.Exchanges += other.Exchanges
	v.Depth.Add(other.Depth)
	v.Messages.add(&other.Messages)
	v.Exits.Add(&other.Exits)
	v.Routed.add(other.Routed)
	v.ReceivedBytes.add(other.ReceivedBytes)
	v.SentBytes.add(other.SentBytes)
}

// Add adds another queue's.
func (d *Depth) Add(other Depth) {
	d.Ready += other.Ready
	d.Unacked += other.Unacked
	d.Retrying += other.Retrying
	d.Delayed += other.Delayed
	d.Keys += other.Keys
	d.Forwarding += other.Forwarding
	d.ReadyBytes += other.ReadyBytes
	d.UnackedBytes += other.UnackedBytes
	d.ForwardingBytes += other.ForwardingBytes
	d.Consumers += other.Consumers
	d.History += other.History
	d.HistoryBytes += other.HistoryBytes
	d.ReadyRate += other.ReadyRate
	d.UnackedRate += other.UnackedRate
}

// markSingleActive applies the queue's own rule, as its node does not know consumers by name.
func markSingleActive(consumers []Consumer) {
	active := map[Key]*Consumer{}
	for i := range consumers {
		c := &consumers[i]
		if c.Activity != Waiting || c.Claim == (Claim{}) { // A stream's reader knows whether it has its turn.
			continue
		}
		key := Key{c.VHost, c.Queue}
		if best := active[key]; best == nil || c.Claim.beats(best.Claim) {
			active[key] = c
		}
	}
	for _, c := range active {
		c.Activity = SingleActive
	}
}

// beats goes by the higher priority, then the later delivery, and then the earlier subscription.
func (c Claim) beats(other Claim) bool {
	return cmp.Or(
		cmp.Compare(c.Priority, other.Priority),
		cmp.Compare(c.LastDelivery, other.LastDelivery),
		cmp.Compare(other.Subscribed, c.Subscribed),
	) > 0
}

func (s *Snapshot) sort() {
	slices.SortFunc(s.Audit, func(a, b AuditEntry) int { return b.At.Compare(a.At) })
	sortBy(s.Nodes, func(n *Node) order { return order{name: n.Name} })
	sortBy(s.Connections, func(c *Connection) order { return order{vhost: c.VHost, name: c.Name} })
	sortBy(s.Channels, func(c *Channel) order { return order{vhost: c.VHost, name: c.Connection, number: c.Number} })
	sortBy(s.Consumers, func(c *Consumer) order { return order{c.VHost, c.Queue, c.Channel + c.Tag, 0} })
	sortBy(s.Queues, func(q *Queue) order { return order{vhost: q.VHost, name: q.Name} })
	sortBy(s.Exchanges, func(x *Exchange) order { return order{vhost: x.VHost, name: x.Name} })
	sortBy(s.Links, func(l *Link) order { return order{vhost: l.VHost, name: l.key().Name} })
	sortBy(s.VHosts, func(v *VHost) order { return order{name: v.Name} })
}

// order is what a list is sorted by, field after field.
type order struct {
	vhost, name, detail string
	number              int
}

// sortBy sorts positions and then moves each item once, as the items are large.
func sortBy[T any](items []T, orderOf func(*T) order) {
	orders, positions := make([]order, len(items)), make([]int, len(items))
	for i := range items {
		orders[i], positions[i] = orderOf(&items[i]), i
	}
	slices.SortFunc(positions, func(i, j int) int {
		a, b := &orders[i], &orders[j]
		return cmp.Or(strings.Compare(a.vhost, b.vhost), strings.Compare(a.name, b.name), strings.Compare(a.detail, b.detail), a.number-b.number)
	})
	unsorted := slices.Clone(items)
	for i, from := range positions {
		items[i] = unsorted[from]
	}
}
