package repair

import (
	"fmt"

	"github.com/warrenmq/warren/index"
	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/statelog"
	"github.com/warrenmq/warren/segment"
)

// member reports whether the store is a cluster member's. Its metadata is then
// only a copy, which may be behind or, on a RAM node, absent.
func (s *store) member() bool { return broker.CheckStandalone(s.disk) != nil }

// unread is a state whose log is only checked.
type unread struct{}

func (unread) Restore([]byte) error { return nil }
func (unread) Snapshot() []byte     { return nil }
func (unread) Execute([]byte)       {}

// examineClusterLog adds the node's identity and Raft state to a report. Only a
// boot can mend those, from the other nodes.
func (s *store) examineClusterLog(report *Report) error {
	var log statelog.Log
	recovery, err := log.Open(s.disk, segment.Cluster, unread{})
	if err != nil {
		return fmt.Errorf("opening the cluster's log: %w", err)
	}
	defer log.Rest()
	who := Identity{Directory: s.relative(s.disk.LogDir(segment.Cluster, segment.LogID{}))}
	e, err := s.examine(who, log.Files(), recovery, index.Set{}, noIndex)
	if err != nil {
		return err
	}
	for i := range e.Findings {
		e.Findings[i].Action = "the node's next boot fetches its state from the others"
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
