package cluster

import (
	"errors"
	"fmt"

	"github.com/hashicorp/raft"

	"github.com/warrenmq/warren/internal/meta"
)

// The library stores what a leader sends before it looks at it, and panics at what it cannot
// use, then and at every boot. So a call is checked here first.

func checkEntries(request *raft.AppendEntriesRequest) error {
	for i, entry := range request.Entries {
		if entry == nil || entry.Index != request.PrevLogEntry+uint64(i)+1 || entry.Index <= request.PrevLogEntry {
			return errors.New("the entries' indexes are not consecutive")
		}
		switch entry.Type {
		case raft.LogCommand, raft.LogNoop, raft.LogBarrier:
		case raft.LogConfiguration:
			if err := checkMembers(entry.Data); err != nil {
				return err
			}
		default:
			return fmt.Errorf("entry %d has the unknown type %d", entry.Index, entry.Type)
		}
	}
	return nil
}

func checkSnapshot(snapshot *Snapshot) error {
	if snapshot.Request == nil {
		return errors.New("a snapshot with no request")
	} else if _, err := meta.DecodeChanges(snapshot.State); err != nil {
		return fmt.Errorf("a snapshot's metadata: %w", err)
	}
	return checkMembers(snapshot.Request.Configuration)
}

func checkMembers(encoded []byte) (err error) {
	defer func() {
		if failure := recover(); failure != nil { // The library's decoder has no other way to fail.
			err = fmt.Errorf("a list of members: %v", failure)
		}
	}()
	raft.DecodeConfiguration(encoded)
	return nil
}
