package msglog

import (
	"cmp"

	"github.com/warrenmq/warren/replication"
	"github.com/warrenmq/warren/replication/raftcore"
	"github.com/warrenmq/warren/segment"
)

// role has the steps by which a log becomes a replica, a leader, or local again. The caller holds the log's lock.
type role struct{ log *Log }

func (l *Log) role() role { return role{l} }

// lead has a replica serve from where its log is, as a local log does after a crash.
func (r role) lead() {
	l := r.log
	l.setFollowing(false)
	l.janitor.touch()
	l.owner.Start(l.writer)
}

// bootstrap starts a group at a new file's checkpoint, so that a crash leaves the log either local or whole.
func (r role) bootstrap(founder replication.Member, floorTerm uint64) error {
	l := r.log
	if err := r.prepareBootstrap(); err != nil {
		return err
	}
	last, term := l.files.Index()
	last, term = max(last, firstGroupIndex), raftcore.NextTerm(max(term, floorTerm))
	l.recorder.raft = replication.NewLogState(founder, last, term)
	l.janitor.noteAppend()
	l.files.SetTerm(term)
	var err error
	if active, _ := l.files.Active(); active == nil {
		err = l.files.Restart(last, term)
	} else {
		err = l.files.Roll()
	}
	if err == nil {
		err = l.recorder.attach(l.files, false)
	}
	if err != nil {
		l.recorder.raft = nil
		l.files.Abandon(err) // The next checkpoint says that the log is local.
	}
	return err
}

// firstGroupIndex is the least that a group starts at: Raft sends entry 1 without asking whether the log has it.
const firstGroupIndex = 2

// prepareBootstrap returns once the log is long enough, and can start a new file. It may release the lock.
func (r role) prepareBootstrap() error {
	l := r.log
	for l.stopped == nil {
		active, _ := l.files.Active()
		var err error
		switch {
		case l.files.Broken() != nil || l.files.Rolling():
			err = cmp.Or(l.writer.heal(), l.files.SyncUnlocked(l))
		case active != nil && l.writer.LastIndex() < firstGroupIndex:
			err = l.files.Append(segment.KindNoop, nil)
		default:
			return nil
		}
		if err != nil {
			return err
		}
	}
	return l.stopped
}

// leaveGroup appends the entry that makes a replicated log a local one.
func (r role) leaveGroup() error {
	l := r.log
	if err := l.writer.heal(); err != nil || l.recorder.raft == nil {
		return err
	}
	return l.files.Append(segment.KindMembership, nil)
}

// makeLocal serves the log from this node alone, and releases the lock until that is durable.
func (r role) makeLocal() error {
	l := r.log
	if err := r.leaveGroup(); err != nil {
		return err
	}
	if l.following {
		r.lead()
	}
	l.writer.retryOrphans()
	l.janitor.touch()
	return l.files.SyncUnlocked(l)
}

// install replaces the state of a log that has just been loaded. Every retained message is missing until the audit finds it.
func (r role) install(checkpoint []byte, incarnation string) error {
	l := r.log
	recorder := l.recorder
	if err := recorder.Restore(checkpoint); err != nil {
		return err
	}
	last, term := recorder.raft.AdoptCheckpoint(incarnation)
	recorder.missing = recorder.state.Retained().Clone()
	recorder.countMissing(true)
	if err := l.files.Restart(last, term); err != nil {
		return err
	}
	l.janitor.touch()
	return cmp.Or(recorder.attach(l.files, false), l.files.SyncUnlocked(l))
}
