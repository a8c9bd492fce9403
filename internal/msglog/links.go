package msglog

import (
	"github.com/warrenmq/warren/index"
	"github.com/warrenmq/warren/internal/body"
	"github.com/warrenmq/warren/segment"
)

// linkSweeper removes a log's links to the bodies that it no longer retains. Only its janitor uses it.
type linkSweeper struct {
	log *Log
	// listed says that the recorder knows of every link, also those from before the log was opened.
	listed bool
}

// deadLinks is the links that were dead at one moment.
type deadLinks struct {
	ids     index.Set
	removal *body.Removal
}

// list reads the directory once. It releases the lock meanwhile.
func (s *linkSweeper) list() {
	l := s.log
	if s.listed {
		return
	}
	var found index.Set
	var err error
	l.Unlocked(func() {
		err = l.files.Links().Each(func(id uint64) { found.Add(index.One(segment.MessageID(id))) })
	})
	l.Warn("listing a queue's large bodies", err)
	l.recorder.linked.AddSet(&found)
	s.listed = err == nil
}

// hasDead reports whether some link is of a message that the state has let go of.
func (s *linkSweeper) hasDead() bool {
	r := s.log.recorder
	return r.linked.Len() > new(r.linked.Common(r.state.Retained())).Len()
}

// findDead is called under the same hold of the lock as the retained set was taken. Then finish follows.
func (s *linkSweeper) findDead(retained *index.Set) *deadLinks {
	dead := &deadLinks{ids: s.log.recorder.linked.Clone()}
	if dead.ids.Len() > 0 {
		dead.ids.RemoveSet(retained)
	}
	if dead.ids.Len() > 0 {
		dead.removal = s.log.files.Links().BeginRemoval()
	}
	return dead
}

// finish removes the dead links if their settlements are safe, and syncs what is due. It releases the lock meanwhile.
func (s *linkSweeper) finish(dead *deadLinks, safe bool) {
	l, links := s.log, s.log.files.Links()
	if dead.removal != nil {
		if safe {
			// They go first, as a message that is spared joins the set again.
			l.recorder.linked.RemoveSet(&dead.ids)
			l.Unlocked(func() { s.remove(dead) })
			l.recorder.linked.AddSet(&dead.ids)
		}
		dead.removal.End()
	}
	if links.IsSyncDue() {
		l.Unlocked(func() { l.Warn("syncing a queue's large bodies", links.Sync()) })
	}
}

// remove leaves in the set those that are still there.
func (s *linkSweeper) remove(dead *deadLinks) {
	var removed index.Set
	for id := range dead.ids.IDs() {
		gone, err := dead.removal.Remove(uint64(id))
		if gone {
			removed.Add(index.One(id))
		}
		if err != nil || s.log.IsStopping() {
			s.log.Warn("removing a large body", err)
			break
		}
	}
	dead.ids.RemoveSet(&removed)
}

// foundBadBody hears of a body's file that is damaged or missing, with no lock held.
func (l *Log) foundBadBody(id segment.MessageID, damage *body.Damage) {
	if damage.End == 0 {
		return // It may just have been settled. If not, its reader reports the loss.
	}
	l.store.Report(Damage{Queue: l.spec.Declaration.Label(), File: damage.Path, Offset: damage.Offset, End: damage.End})
	l.Warn("quarantining a large body", l.files.QuarantineBody(id))
}

// scrubBodies checks the file of every retained body, as Scrub does the segments. The caller does not hold the lock.
func (l *Log) scrubBodies(pause func(bytes int64) bool) {
	var ids index.Set
	l.janitor.visit(func() {
		l.janitor.links.list()
		ids = l.recorder.linked.Common(l.recorder.state.Retained())
	})
	for id := range ids.IDs() {
		var size int
		err := l.Scan(func(scanner *Scanner) error {
			m, lost, err := scanner.Read(id)
			if m != nil {
				size = m.BodySize()
			} else if err == nil {
				l.AwaitCopy(lost, 0)
			}
			return err
		})
		if l.IsStopping() || !pause(int64(size)) {
			return
		}
		l.Warn("scrubbing a large body", err)
	}
}
