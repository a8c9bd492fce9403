package repair

import (
	"cmp"
	"errors"
	"slices"

	"github.com/warrenmq/warren/index"
	"github.com/warrenmq/warren/internal/queue"
	"github.com/warrenmq/warren/segment"
)

// Repair makes the store sound: it keeps every intact record, moves bad bytes to
// the quarantine, and declares the queues that the metadata lacks. Each step is
// durable before the next destroys anything, so it is safe to interrupt. It
// writes nothing to a sound store, and nothing at all if dryRun is set. A
// damaged replica is not even opened for writing.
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
	healing, _ := plan.Healing()
	if dryRun || healing == len(plan.Findings) {
		for i := range plan.Findings {
			plan.Findings[i].Action = cmp.Or(plan.Findings[i].Action, "would "+remedyFor(plan.Findings[i]).planned)
		}
		return plan, err
	}
	unsound := byDirectory(slices.DeleteFunc(slices.Clone(plan.Findings), func(f Finding) bool { return f.Heals }))
	// The sound queues have just been read, and are not opened again.
	options.only = func(t *target) bool { return unsound[t.Directory] != nil }
	// Opening a log may already cut bad bytes off, so they are copied first.
	options.beforeRecovery = func(s *store) error { return s.quarantine(unsound) }
	done, repairErr := visitAll(options, writing, (*store).repairMetadata, (*store).repairQueue)
	// What a failure kept it from reaching is still reported, with no action.
	reached := byDirectory(done.Findings)
	unreached := slices.DeleteFunc(plan.Findings, func(f Finding) bool { return reached[f.Directory] != nil })
	plan.Findings = append(done.Findings, unreached...)
	return plan, errors.Join(err, repairErr)
}

func byDirectory(findings []Finding) map[string][]Finding {
	groups := map[string][]Finding{}
	for _, finding := range findings {
		groups[finding.Directory] = append(groups[finding.Directory], finding)
	}
	return groups
}

type remedy struct{ planned, done string }

func remedyFor(f Finding) remedy {
	if f.Mendable {
		return remedy{"mend them", "mended"}
	}
	return remedies[f.Problem]
}

var remedies = map[Problem]remedy{
	DamagedBytes: {"move them to the quarantine", "moved to the quarantine"},
	LostMessages: {"drop them from the queue", "dropped from the queue"},
	WrongIndex:   {"rebuild it", "rebuilt"},
	WrongParity:  {"delete it, for the broker to write again", "deleted, for the broker to write again"},
	LostChanges:  {"keep the rest", "the rest is kept"},
	Undeclared:   {"declare it again", "declared again"},
	NoMetadata:   {"recover the queues from their segments", "queues recovered from their segments; import the definitions for the rest"},
}

func (e *examination) markRepaired() {
	for i, finding := range e.Findings {
		if finding.Action == "" {
			e.Findings[i].Action = remedyFor(finding).done
		}
	}
}

func (e *examination) damaged() bool {
	return e.lost.Len() > 0 || slices.ContainsFunc(e.files, func(f examinedFile) bool { return len(f.gaps) > 0 })
}

func (s *store) repairQueue(t *target, q *queue.Offline) (*examination, error) {
	e, err := s.examineQueue(t, q, s.scanner.compareIndex)
	if err != nil {
		return nil, err
	}
	if !t.declared && !s.member() {
		if err = s.adopt(t, &e.Findings[len(e.Findings)-1]); err != nil {
			return e, err
		}
	}
	if e.damaged() {
		err = salvage(q, e)
	}
	if err == nil {
		err = s.reindex(q, e)
	}
	if err == nil {
		e.markRepaired()
	}
	return e, err
}

// salvage replaces each damaged segment with one that has its intact live messages.
func salvage(q *queue.Offline, e *examination) error {
	if err := makeLocal(q); err != nil {
		return err
	}
	if err := q.Restart(&e.lost); err != nil {
		return err
	}
	if err := q.RemoveBodies(&e.lost); err != nil {
		return err
	}
	for _, f := range e.files {
		if len(f.gaps) == 0 {
			continue
		}
		var err error
		if f.liveCount > 0 {
			err = q.Salvage(f.file, f.compressed)
		} else {
			err = q.Remove(f.file)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// reindex seals the log, as an index vouches for synced bytes, and replaces the wrong indexes.
func (s *store) reindex(q *queue.Offline, e *examination) error {
	if err := q.Seal(); err != nil {
		return err
	}
	files := q.Files()
	for _, f := range e.files {
		if !f.wrongIndex || len(f.gaps) > 0 {
			continue
		}
		table, err := index.Build(f.file, f.file.Seed)
		if err != nil {
			return err
		}
		built := index.Stored{Table: table, Final: f.file != files[len(files)-1]}
		if err = index.WriteFile(s.FS, f.file, built.Encode(f.file.Seed)); err != nil {
			return err
		}
	}
	return nil
}
