package cluster

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/hashicorp/raft"
)

// snapshots is the store as Raft's SnapshotStore. It keeps the newest only.
type snapshots struct{ store *raftStore }

type snapshotSink struct {
	bytes.Buffer
	store     *raftStore
	meta      raft.SnapshotMeta
	cancelled bool
}

func (s snapshots) Create(_ raft.SnapshotVersion, index, term uint64, members raft.Configuration, membersIndex uint64, _ raft.Transport) (raft.SnapshotSink, error) {
	return &snapshotSink{store: s.store, meta: raft.SnapshotMeta{Index: index, Term: term, Configuration: members, ConfigurationIndex: membersIndex}}, nil
}

func (s *snapshotSink) ID() string { return fmt.Sprint(s.meta.Index) }

func (s *snapshotSink) Cancel() error {
	s.cancelled = true
	return nil
}

func (s *snapshotSink) Close() error {
	s.store.Lock()
	defer s.store.Unlock()
	if s.cancelled || s.meta.Index <= s.store.snapshot.Index {
		return nil
	}
	return s.store.change(appendSnapshot(nil, &s.meta, s.Bytes()))
}

func (s snapshots) List() ([]*raft.SnapshotMeta, error) {
	newest, _, err := s.Open("")
	if errors.Is(err, errNoSnapshot) {
		return nil, nil
	}
	return []*raft.SnapshotMeta{newest}, err
}

var errNoSnapshot = errors.New("there is no snapshot")

func (s snapshots) Open(string) (*raft.SnapshotMeta, io.ReadCloser, error) {
	s.store.Lock()
	defer s.store.Unlock()
	newest := s.store.snapshot
	if newest.Index == 0 {
		return nil, nil, errNoSnapshot
	}
	newest.Version, newest.ID, newest.Size = raft.SnapshotVersionMax, fmt.Sprint(newest.Index), int64(len(s.store.snapshotData))
	return &newest, io.NopCloser(bytes.NewReader(s.store.snapshotData)), nil
}
