package repair

import (
	"crypto/rand"
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/warrenmq/warren/internal/auth"
	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/meta"
	"github.com/warrenmq/warren/internal/statelog"
	"github.com/warrenmq/warren/segment"
)

// examineStateLog reads both copies of a log.
func (s *store) examineStateLog(class segment.Class, log *statelog.Log, recovery statelog.Recovery) (*examination, error) {
	who := Identity{Directory: s.relative(s.disk.LogDir(class, segment.LogID{}))}
	copies := log.Files()
	e, err := s.examine(who, slices.Concat(copies[:]...), recovery.Recovery, expectation{}, noIndex)
	if err != nil {
		return nil, err
	}
	for i := range e.Findings {
		e.Findings[i].Mendable = !recovery.Lost
	}
	if recovery.Lost {
		e.Findings = append(e.Findings, Finding{Problem: LostChanges, Identity: who})
	}
	return e, nil
}

func (s *store) examineMetadata(targets []*target) (*examination, error) {
	e, err := s.examineStateLog(segment.Metadata, &s.meta.Log, s.recovery)
	if err != nil {
		return nil, err
	}
	if s.meta.IsBlank() && (len(targets) > 0 || s.recovery.Lost) && !s.member() {
		e.Findings = []Finding{{Problem: NoMetadata, Identity: Identity{Directory: s.relative(s.disk.LogDir(segment.Metadata, segment.LogID{}))}}}
	}
	return e, nil
}

// addWitness adds the damage that opening the store has dealt with.
func (s *store) addWitness(report *Report, mode access) {
	var action string
	if mode == writing {
		action = "started again"
	}
	for _, d := range s.disk.WitnessDamage() {
		file := s.relative(d.File.Path())
		report.Findings = append(report.Findings, Finding{
			Problem: DamagedBytes, Identity: Identity{Directory: filepath.Dir(file)},
			File: file, Offset: d.Offset, Bytes: d.End - d.Offset, Mendable: true, Action: action,
		})
	}
}

func (s *store) repairMetadata(targets []*target) (*examination, error) {
	e, err := s.examineMetadata(targets)
	if err != nil || e.Sound() {
		return e, err
	}
	if e.LosesChanges() {
		if err = s.acceptLoss(); err != nil {
			return e, err
		}
	}
	if err = s.meta.Rewrite(); err != nil {
		return e, err
	}
	e.markRepaired()
	return e, nil
}

// acceptLoss goes on with what is left. A member's copy is emptied instead, for its next boot to build again from Raft.
func (s *store) acceptLoss() error {
	s.meta.Lock()
	defer s.meta.Unlock()
	s.meta.AcceptLoss()
	if s.member() {
		s.meta.Replace(nil)
		return nil
	}
	return s.markBooted()
}

// markBooted keeps the next boot from taking the store for a new one, and creating the default user. The caller holds the metadata lock.
func (s *store) markBooted() error {
	changes := []meta.Change{{Op: meta.Declare, Entity: broker.NewClusterID()}}
	if s.meta.Count(meta.KindVHost) == 0 {
		changes = append(changes, declareVHost("/")...)
	}
	return s.meta.Commit(changes...)
}

// AddAdministrator gives a stopped node a new user who may do anything, and returns its password.
func AddAdministrator(options Options, name string) (password string, err error) {
	if name == "" || len(name) > 255 {
		return "", errors.New("a user's name has 1 to 255 bytes")
	}
	password = rand.Text()
	hash, err := auth.HashPassword("", password)
	if err != nil {
		return "", err
	}
	return password, withStore(options, writing, func(s *store) error {
		return s.addAdministrator(&meta.User{Name: name, PasswordHash: hash, Tags: []string{"administrator"}})
	})
}

func (s *store) addAdministrator(user *meta.User) error {
	s.meta.Lock()
	defer s.meta.Unlock()
	switch {
	case s.member():
		return errors.New("a cluster member's users are the cluster's: add one through a node that runs")
	case s.recovery.Lost || s.meta.IsBlank():
		return errors.New("the metadata is damaged or missing: run warren store repair first")
	case s.meta.Get(user.Key()) != nil:
		return fmt.Errorf("there is a user %q already: choose another name", user.Name)
	}
	changes := []meta.Change{{Op: meta.Put, Entity: user}}
	for _, vhost := range s.meta.List(meta.KindVHost) {
		permission := &meta.Permission{VHost: vhost.(*meta.VHost).Name, User: user.Name, Configure: ".*", Write: ".*", Read: ".*"}
		changes = append(changes, meta.Change{Op: meta.Put, Entity: permission})
	}
	if err := s.meta.Commit(changes...); err != nil {
		return err
	}
	s.declared = true
	return s.meta.Sync()
}

// unread is a state whose log is only checked.
type unread struct{}

func (unread) Restore([]byte) error { return nil }
func (unread) Snapshot() []byte     { return nil }
func (unread) Execute([]byte) error { return nil }

// examineClusterLogs adds the node's identity, its Raft state and its replicas' votes to a report. Only a boot can mend those.
func (s *store) examineClusterLogs(report *Report) error {
	return errors.Join(
		s.examineClusterLog(report, segment.Cluster, "the node's next boot fetches its state from the others"),
		s.examineClusterLog(report, segment.Replicas, "at the node's next boot each of its replicas joins its group anew"))
}

func (s *store) examineClusterLog(report *Report, class segment.Class, ifLost string) error {
	var log statelog.Log
	recovery, err := log.Open(s.disk, class, unread{})
	if err != nil {
		return fmt.Errorf("opening the log in %s: %w", s.relative(s.disk.LogDir(class, segment.LogID{})), err)
	}
	defer log.Rest()
	e, err := s.examineStateLog(class, &log, recovery)
	if err != nil {
		return err
	}
	action := "the node's next boot mends it"
	if recovery.Lost {
		action = ifLost
	}
	for i := range e.Findings {
		e.Findings[i].Action = action
	}
	*report = merge([]Report{*report, e.Report})
	return nil
}
