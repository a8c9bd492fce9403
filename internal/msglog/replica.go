package msglog

import (
	"cmp"

	"github.com/warrenmq/warren/replication"
	"github.com/warrenmq/warren/replication/raftcore"
	"github.com/warrenmq/warren/segment"
)

// This file has the steps by which a log becomes a replica, a leader, or local again.

// lead has a replica serve from where its log is, as a local log does after a crash.
func (l *Log) lead() {
	l.setFollowing(false)
	l.janitor.touch()
	l.owner.Start(l.writer)
}

// bootstrap starts a group at a new file's checkpoint, so that a crash leaves the log either local or whole.
func (l *Log) bootstrap(founder replication.Member, floorTerm uint64) error {
	if err := l.prepareBootstrap(); err != nil {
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
func (l *Log) prepareBootstrap() error {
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
func (l *Log) leaveGroup() error {
	if err := l.writer.heal(); err != nil || l.recorder.raft == nil {
		return err
	}
	return l.files.Append(segment.KindMembership, nil)
}

// makeLocal serves the log from this node alone, and releases the lock until that is durable.
func (l *Log) makeLocal() error {
	if err := l.leaveGroup(); err != nil {
		return err
	}
	if l.following {
		l.lead()
	}
	l.writer.retryOrphans()
	l.janitor.touch()
	return l.files.SyncUnlocked(l)
}

// install replaces the state of a log that has just been loaded. Every retained message is missing until the audit finds it.
func (l *Log) install(checkpoint []byte, incarnation string) error {
	r := l.recorder
	if err := r.Restore(checkpoint); err != nil {
		return err
	}
	last, term := r.raft.AdoptCheckpoint(incarnation)
	r.missing = r.state.Retained().Clone()
	r.countMissing(true)
	if err := l.files.Restart(last, term); err != nil {
		return err
	}
	l.janitor.touch()
	return cmp.Or(r.attach(l.files, false), l.files.SyncUnlocked(l))
}
