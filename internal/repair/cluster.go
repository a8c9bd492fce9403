package repair

import (
	"errors"
	"fmt"

	"github.com/warrenmq/warren/internal/statelog"
	"github.com/warrenmq/warren/segment"
)

// unread is a state whose log is only checked.
type unread struct{}

func (unread) Restore([]byte) error { return nil }
func (unread) Snapshot() []byte     { return nil }
func (unread) Execute([]byte) error { return nil }

// examineClusterLogs adds the node's identity, its Raft state and its replicas'
// votes to a report. Only a boot can mend those, from the other nodes.
func (s *store) examineClusterLogs(report *Report) error {
	return errors.Join(
		s.examineStateLog(report, segment.Cluster, "the node's next boot fetches its state from the others"),
		s.examineStateLog(report, segment.Replicas, "at the node's next boot each of its replicas joins its group anew"))
}

func (s *store) examineStateLog(report *Report, class segment.Class, action string) error {
	who := Identity{Directory: s.relative(s.disk.LogDir(class, segment.LogID{}))}
	var log statelog.Log
	recovery, err := log.Open(s.disk, class, unread{})
	if err != nil {
		return fmt.Errorf("opening the log in %s: %w", who.Directory, err)
	}
	defer log.Rest()
	e, err := s.examine(who, log.Files(), recovery, expectation{}, noIndex)
	if err != nil {
		return err
	}
	for i := range e.Findings {
		e.Findings[i].Action = action
	}
	*report = merge([]Report{*report, e.Report})
	return nil
}

// dropMetadata empties a member's damaged copy, which its next boot builds again from Raft.
func (s *store) dropMetadata() {
	s.meta.Lock()
	defer s.meta.Unlock()
	s.meta.Replace(nil)
}
