package broker

import (
	"errors"
	"time"

	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/meta"
	"github.com/warrenmq/warren/internal/msglog"
	"github.com/warrenmq/warren/internal/statelog"
	"github.com/warrenmq/warren/segment"
)

// standalone is the Cluster of a node on its own.
type standalone struct {
	store      *meta.Store
	localQueue func(segment.LogID) (QueueHandle, uint64)
}

// CheckStandalone refuses a store whose metadata only its cluster may change.
func CheckStandalone(disk *segment.Store) error {
	files, err := disk.Files(segment.Cluster, segment.LogID{})
	if err == nil && len(files) > 0 {
		return errors.New("the data directory is a cluster member's: serve it with --cluster-listen, " +
			"or take it out of a cluster that is lost for good with warren cluster recover")
	}
	return err
}

func (s *standalone) Join(logs *msglog.Store, store *meta.Store, _ statelog.Recovery, seed func() error) error {
	if err := CheckStandalone(logs.Disk()); err != nil {
		return err
	}
	s.store = store
	return seed()
}

// Commit keeps the lock, so nothing comes between a request's checks and its changes.
func (s *standalone) Commit(changes []meta.Change, look func()) error {
	if len(changes) == 0 {
		return nil
	}
	if err := s.store.Commit(changes...); err != nil {
		return err
	}
	if look != nil {
		look()
	}
	return nil
}

// CommitsDurably is false so that queues can be deleted on a full disk, and many declarations share a sync.
func (*standalone) CommitsDurably() bool { return false }

func (s *standalone) NewLeaderProxy(log segment.LogID, _ string, _ func()) LeaderProxy {
	return &soleLeader{node: s, log: log}
}

// There are no other nodes to wait for, to ask or to tell.

func (*standalone) Serve(*Broker)                                 {}
func (*standalone) Close() error                                  { return nil }
func (*standalone) Self() Incarnation                             { return Incarnation{} }
func (*standalone) Peers() []Incarnation                          { return nil }
func (*standalone) Paused() bool                                  { return false }
func (*standalone) Alarm() string                                 { return "" }
func (*standalone) Usage(_, _ string) Usage                       { return Usage{} }
func (*standalone) AwaitApplied()                                 {}
func (*standalone) IsCurrent() bool                               { return true }
func (*standalone) Certainty() Certainty                          { return Current }
func (*standalone) HoldTime() time.Duration                       { return 0 }
func (*standalone) RemoteQueue(*meta.Queue) QueueHandle           { return nil }
func (*standalone) ForgetLog(segment.LogID)                       {}
func (*standalone) Reply(_, _, _ string, _ *message.Message) bool { return false }
func (*standalone) Listening(_, _, _ string) bool                 { return false }

// soleLeader is the LeaderProxy of a node on its own, whose copy of a log serves for as long as the log exists.
type soleLeader struct {
	QueueHandle
	node *standalone
	log  segment.LogID
}

func (l *soleLeader) Update(Layout) {
	if l.QueueHandle == nil {
		l.QueueHandle, _ = l.node.localQueue(l.log)
	}
}

func (*soleLeader) End() {}
