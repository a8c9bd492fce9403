package amqpclient

import "github.com/cespare/xxhash/v2"

// returns finds the messages that a broker has returned. A basic.return has no tag, so it
// stands for every unconfirmed message that looks the same. That may have a twin sent
// again, where a wrong guess would lose a message. Nothing is hashed until the first return.
type returns struct {
	// lastTag is the latest that has been added.
	lastTag  uint64
	groupsOf map[uint64][2]*lookalikes
	groups   map[uint64]*lookalikes
}

// lookalikes are the unconfirmed messages that share a digest.
type lookalikes struct {
	digest uint64
	count  int
	// Those with tags through returnedThrough count as returned.
	returnedThrough uint64
}

// digests has one with the properties and then one without, as a broker may add a header before it returns a message.
func digests(m Message) [2]uint64 {
	sum := xxhash.New()
	for _, part := range [][]byte{{byte(len(m.Exchange)), byte(len(m.RoutingKey))}, m.Exchange, m.RoutingKey, m.Body} {
		_, _ = sum.Write(part) // It never fails.
	}
	loose := sum.Sum64()
	_, _ = sum.Write(m.Properties)
	return [2]uint64{sum.Sum64(), loose}
}

// add lists an unconfirmed message. Tags come in order.
func (r *returns) add(tag uint64, m Message) {
	if r.groups == nil {
		r.groups, r.groupsOf = map[uint64]*lookalikes{}, map[uint64][2]*lookalikes{}
	}
	var groups [2]*lookalikes
	for i, digest := range digests(m) {
		if r.groups[digest] == nil {
			r.groups[digest] = &lookalikes{digest: digest}
		}
		groups[i] = r.groups[digest]
		groups[i].count++
	}
	r.groupsOf[tag], r.lastTag = groups, tag
}

// note marks the listed messages that are most like a returned one.
func (r *returns) note(m Message) {
	for _, digest := range digests(m) {
		if group := r.groups[digest]; group != nil {
			group.returnedThrough = r.lastTag
			return
		}
	}
}

// remove forgets a message, and reports whether it counts as returned.
func (r *returns) remove(tag uint64) (returned bool) {
	groups, listed := r.groupsOf[tag]
	if !listed {
		return false
	}
	delete(r.groupsOf, tag)
	for _, group := range groups {
		returned = returned || tag <= group.returnedThrough
		group.count--
		if group.count == 0 {
			delete(r.groups, group.digest)
		}
	}
	return returned
}
