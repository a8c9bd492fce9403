package queue

import (
	"bytes"
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/warrenmq/warren/index"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/msglog"
	"github.com/warrenmq/warren/segment"
)

const (
	// censusTime bounds a count of the keys, and censusKeys how many it keeps track of.
	censusTime = 5 * time.Second
	censusKeys = 1 << 16
)

// GroupDepth is how many live messages have a key.
type GroupDepth struct {
	Key      []byte
	Messages uint64
	// Sample is one of them.
	Sample segment.MessageID
}

// Census has the deepest keys among the messages that were scanned, deepest first.
type Census struct {
	Deepest        []GroupDepth
	Total, Scanned uint64
	// Margin is by how much a count may be too low. It is zero unless the keys were many.
	Margin uint64
}

// Census reads the queue beside its work, from its head on and for a few seconds at most.
func (q *Queue) Census(count int) (census Census, err error) {
	q.log.Lock()
	err = q.log.Serve()
	var ids index.Set
	source := q.config.Keys.Group
	if err == nil {
		ids = q.driver.state.Unsettled().Part(index.Run{Next: segment.Lane(0).Limit()})
	}
	q.log.Unlock()
	if err != nil {
		return census, err
	}
	c := counter{Census: Census{Total: ids.Len()}, byGroup: map[uint64]*GroupDepth{}}
	err = q.log.Scan(func(scanner *msglog.Scanner) error {
		if err := c.scan(scanner, &ids); err != nil {
			return err
		}
		return c.nameDeepest(scanner, source, count)
	})
	return c.Census, err
}

// counter finds the frequent groups in bounded memory, as Misra and Gries do.
type counter struct {
	Census
	byGroup map[uint64]*GroupDepth
}

func (c *counter) scan(scanner *msglog.Scanner, ids *index.Set) error {
	var span index.Span
	began := time.Now()
	for run := range ids.Runs() {
		for id := run.First; id < run.Next; {
			if id >= span.Next {
				if time.Since(began) > censusTime {
					return nil
				}
				span = scanner.SpanOf(id)
			}
			group, next := span.Digest.Group, min(span.Next, run.Next)
			if group == 0 {
				m, _, err := scanner.ReadEnvelope(id)
				if err != nil {
					return err
				}
				if next = id + 1; m != nil {
					group = m.Group
				}
			}
			c.add(group, index.Run{First: id, Next: next})
			id = next
		}
	}
	return nil
}

func (c *counter) add(group uint64, run index.Run) {
	c.Scanned += run.Len()
	if group == 0 {
		return
	}
	if c.byGroup[group] == nil {
		c.byGroup[group] = new(GroupDepth)
	}
	c.byGroup[group].Messages += run.Len()
	c.byGroup[group].Sample = run.Next - 1
	if len(c.byGroup) <= censusKeys {
		return
	}
	median := c.sorted()[censusKeys/2].Messages
	c.Margin += median
	maps.DeleteFunc(c.byGroup, func(_ uint64, depth *GroupDepth) bool {
		depth.Messages -= min(depth.Messages, median)
		return depth.Messages == 0
	})
}

func (c *counter) sorted() []*GroupDepth {
	return slices.SortedFunc(maps.Values(c.byGroup), func(a, b *GroupDepth) int {
		return cmp.Or(cmp.Compare(b.Messages, a.Messages), cmp.Compare(a.Sample, b.Sample))
	})
}

func (c *counter) nameDeepest(scanner *msglog.Scanner, source message.KeySource, count int) error {
	deepest := c.sorted()
	for _, depth := range deepest[:min(count, len(deepest))] {
		m, _, err := scanner.ReadEnvelope(depth.Sample)
		if err != nil {
			return err
		}
		if m != nil { // Otherwise its last message has gone meanwhile.
			key, _ := source.Key(m)
			depth.Key = bytes.Clone(key[:min(len(key), message.MaxKeyBytes)])
			c.Deepest = append(c.Deepest, *depth)
		}
	}
	return nil
}
