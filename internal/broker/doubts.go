package broker

import (
	"bytes"
	"slices"

	"github.com/warrenmq/warren/internal/message"
)

// What a kept route takes beyond its envelope's bytes, and for each of its queues.
const (
	keptRouteOverheadBytes = 160
	keptRouteTargetBytes   = 8
)

// doubts is the messages of one flush that were routed while the node was
// Unsure. They are in their queues, and their group of confirms waits for a verdict.
type doubts struct {
	vhost *vhost
	group *confirmGroup
	runs  []doubtfulRun
}

// doubtfulRun is consecutive messages that were routed alike, at one version of the tables.
type doubtfulRun struct {
	tags    tagRun
	version uint64
	// kept is nil if the node had no memory to spare for it.
	kept *keptRoute
}

// keptRoute is what it takes to route a message again, and where it went.
type keptRoute struct {
	exchange        string
	format          message.Format
	key, properties []byte
	queues          []*Queue
	bytes           int64
}

func (k *keptRoute) isOf(m *message.Message, r *route) bool {
	return k != nil && k.exchange == string(m.Exchange) && bytes.Equal(k.key, m.RoutingKey) &&
		bytes.Equal(k.properties, r.delayedProperties) && slices.Equal(k.queues, r.queues)
}

// add notes a message's tag and route. Reserve says whether so many more bytes may be kept.
func (d *doubts) add(tag, version uint64, m *message.Message, r *route, reserve func(bytes int64) bool) {
	last := d.runBefore(tag, version)
	if last != nil && last.kept.isOf(m, r) {
		last.tags.count++
		return
	}
	run := doubtfulRun{tags: tagRun{first: tag, count: 1}, version: version}
	// These properties still have any BCC header, which has a part in the route.
	properties := r.delayedProperties
	size := int64(keptRouteOverheadBytes + len(m.Exchange) + len(m.RoutingKey) + len(properties) + len(r.queues)*keptRouteTargetBytes)
	switch {
	case reserve(size):
		run.kept = &keptRoute{
			exchange: string(m.Exchange), format: m.Format, key: bytes.Clone(m.RoutingKey), properties: bytes.Clone(properties),
			queues: slices.Clone(r.queues), bytes: size,
		}
	case last != nil && last.kept == nil:
		last.tags.count++
		return
	}
	d.runs = append(d.runs, run)
}

// runBefore returns the last run, if a tag and a version would continue it.
func (d *doubts) runBefore(tag, version uint64) *doubtfulRun {
	if len(d.runs) == 0 {
		return nil
	}
	last := &d.runs[len(d.runs)-1]
	if last.version != version || last.tags.first+uint64(last.tags.count) != tag {
		return nil
	}
	return last
}

func (d *doubts) keptBytes() (total int64) {
	for _, run := range d.runs {
		if run.kept != nil {
			total += run.kept.bytes
		}
	}
	return total
}

// settle lets the group go on, with a nack for each run that was not routed rightly.
func (d *doubts) settle(wasRight func(*doubtfulRun) bool) {
	var nacks []Nack
	for i := range d.runs {
		if run := &d.runs[i]; !wasRight(run) {
			nacks = run.tags.appendNacks(nacks, errNotCurrent)
		}
	}
	d.group.finishPart(nacks)
}

// agreesWith reports whether the finder's tables would send the run's messages to the same queues.
func (run *doubtfulRun) agreesWith(f *routeFinder) bool {
	if run.version == f.tables.version.Load() {
		return true
	}
	kept := run.kept
	if kept == nil || f.parsed.Read(&message.Message{Format: kept.format, RoutingKey: kept.key, Properties: kept.properties}) != nil {
		return false
	}
	from := f.tables.exchange(f.vhost, kept.exchange)
	if from == nil {
		return false
	}
	f.find(from)
	return slices.Equal(f.route.queues, kept.queues)
}
