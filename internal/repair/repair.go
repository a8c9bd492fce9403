package repair

import (
	"errors"
	"slices"

	"github.com/warrenmq/warren/index"
	"github.com/warrenmq/warren/internal/queue"
	"github.com/warrenmq/warren/segment"
)

// Repair makes the store sound: it keeps every intact record, moves bad bytes to
// the quarantine, and declares the queues that the metadata lacks. Each step is
// durable before the next destroys anything, so it is safe to interrupt. It
// writes nothing to a sound store, and nothing at all if dryRun is set.
func Repair(options Options, dryRun bool) (Report, error) {
	if err := checkIsStore(options.fs(), options.Dir); err != nil {
		return merge(nil), err
	}
	if !dryRun {
		if err := segment.CheckUnlocked(options.fs(), options.Dir); err != nil {
			return merge(nil), explainLock(err)
		}
	}
	plan, err := Verify(options)
	if dryRun || plan.Sound() && err == nil {
		for i := range plan.Findings {
			plan.Findings[i].Action = "would " + remedies[plan.Findings[i].Problem].planned
		}
		return plan, err
	}
	unsound := map[string]bool{}
	for _, finding := range plan.Findings {
		unsound[finding.Directory] = true
	}
	// The sound queues have just been read, and are not opened again.
	options.only = func(t *target) bool { return unsound[t.Directory] }
	done, repairErr := survey(options, writing, (*store).repairMetadata, (*store).repairQueue)
	plan.Findings, plan.Lost = done.Findings, done.Lost
	return plan, errors.Join(err, repairErr)
}

var remedies = map[Problem]struct{ planned, done string }{
	DamagedBytes: {"move them to the quarantine", "moved to the quarantine"},
	LostMessages: {"drop them from the queue", "dropped from the queue"},
	WrongIndex:   {"rebuild it", "rebuilt"},
	Undeclared:   {"declare it again", "declared again"},
	NoMetadata:   {"recover the queues from their segments", "queues recovered from their segments; import the definitions for the rest"},
}

func (e *examination) markRepaired() {
	for i, finding := range e.Findings {
		if finding.Action == "" {
			e.Findings[i].Action = remedies[finding.Problem].done
		}
	}
}

func (e *examination) damaged() bool {
	return e.lost.Len() > 0 || slices.ContainsFunc(e.files, func(f examinedFile) bool { return len(f.gaps) > 0 })
}

func (s *store) repairMetadata(targets []*target) (*examination, error) {
	e, err := s.examineMetadata(targets)
	if err == nil && e.damaged() {
		if err = s.quarantine("metadata", e); err == nil {
			err = s.meta.Rewrite()
		}
	}
	if err == nil {
		e.markRepaired()
	}
	return e, err
}

func (s *store) repairQueue(t *target, q *queue.Offline) (*examination, error) {
	e, err := s.examineQueue(t, q, s.compareIndex)
	if err != nil {
		return nil, err
	}
	if !t.declared {
		if err = s.adopt(t, &e.Findings[len(e.Findings)-1]); err != nil {
			return e, err
		}
	}
	if e.damaged() {
		if err = s.salvage(t, q, e); err != nil {
			return e, err
		}
	}
	for _, f := range e.files {
		if f.wrongIndex && len(f.gaps) == 0 {
			err = errors.Join(err, s.reindex(f.File, f.File != q.Files()[len(q.Files())-1], q))
		}
	}
	if err == nil {
		e.markRepaired()
	}
	return e, err
}

func (s *store) reindex(file *segment.File, final bool, q *queue.Offline) error {
	if err := q.Seal(); err != nil {
		return err
	}
	table, err := index.Build(file, file.Seed)
	if err != nil {
		return err
	}
	return index.WriteFile(s.FS, file, index.Stored{Table: table, Final: final}.Encode(file.Seed))
}

// salvage replaces each damaged segment with one that has its intact live messages.
func (s *store) salvage(t *target, q *queue.Offline, e *examination) error {
	if err := s.quarantine(t.id.String(), e); err != nil {
		return err
	}
	if err := q.Restart(&e.lost); err != nil {
		return err
	}
	live := q.Live()
	for _, f := range e.files {
		if len(f.gaps) == 0 {
			continue
		}
		if f.liveCount > 0 {
			if err := s.rewrite(q.Log(), f, &live); err != nil {
				return err
			}
		}
		if err := errors.Join(q.Log().Remove(f.File), index.RemoveFile(s.FS, f.File)); err != nil {
			return err
		}
	}
	return q.Seal()
}

func (s *store) rewrite(log *segment.Log, old examinedFile, live *index.Set) error {
	table := new(index.Table)
	file, err := log.Rewrite(old.File, segment.Rewrite{
		Live: live.Contains, Compress: old.compressed, SkipDamage: true,
		Written: func(r *segment.Record) error {
			table.Note(r)
			return nil
		},
	})
	if err != nil {
		return err
	}
	return index.WriteFile(s.FS, file, index.Stored{Table: table, Final: true}.Encode(file.Seed))
}
