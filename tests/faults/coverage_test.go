package faults

import (
	"bytes"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/warrenmq/warren/internal/vfs/simfs"
	"github.com/warrenmq/warren/segment"
)

var features = []string{
	"segment roll", "segment reuse", "journal", "journal retirement", "checkpoint", "metadata roll", "seal while running",
	"compaction", "compression", "spilled body", "filed body", "shared body", "filed dead letter", "priority", "purge", "dead letter by rejection", "dead letter by expiry",
	"delayed message", "queue deletion", "stream", "erasure",
}

// A simulator proves nothing about the paths that its workload never takes.
func TestWorkloadReachesEveryFeature(t *testing.T) {
	s := &simulation{seed: *firstSeed, watching: true}
	watched := mode{name: "coverage", run: func(s *simulation) error {
		n := s.fresh(s.seed)
		return n.live(workloadSteps, func() {
			if s.sawDeliveries(n.held); n.broker != nil {
				s.sawFiles(n.disk)
			}
		})
	}}
	for i := range 24 {
		if err := s.simulate(t, watched); err != nil {
			t.Fatal(err)
		}
		s.seed++
		if i >= 15 {
			s.seed = s.seed/8*8 + 12 // These have the large bodies.
		}
	}
	for _, feature := range features {
		if _, seen := s.seen.Load(feature); !seen {
			t.Errorf("no %s occurred", feature)
		}
	}
}

func (s *simulation) saw(feature string, occurred bool) {
	if occurred && s.watching {
		s.seen.Store(feature, true)
	}
}

func (s *simulation) sawOperation(op simfs.Op) {
	if !s.watching {
		return
	}
	inJournal := strings.Contains(op.Path, "/journal/")
	s.saw("segment reuse", op.Kind == simfs.OpRename && strings.Contains(op.Path, "/pool/"))
	s.saw("journal", op.Kind == simfs.OpSync && inJournal)
	s.saw("journal retirement", (op.Kind == simfs.OpRemove || op.Kind == simfs.OpRename) && inJournal)
}

func (s *simulation) sawDeliveries(held []delivery) {
	for i := 0; i < len(held) && s.watching; i++ {
		d := held[i]
		s.saw("priority", d.held.ID.Lane() > 0)
		s.saw("dead letter by rejection", d.queue == dead && d.home == work)
		s.saw("dead letter by expiry", d.queue == dead && d.home == expiring)
		s.saw("stream", d.queue == events)
		s.saw("delayed message", d.queue == due)
	}
}

func (s *simulation) sawLarge(d delivery, hasFile bool) {
	s.saw("spilled body", !hasFile)
	s.saw("filed body", hasFile)
	s.saw("shared body", hasFile && d.queue == mirror)
	s.saw("filed dead letter", hasFile && d.queue == d.next)
}

func (s *simulation) sawFiles(disk *simfs.FS) {
	for _, file := range disk.Files() {
		name, isSegment := segment.ParseName(path.Base(file))
		if !isSegment {
			continue
		}
		records := recordsOf(disk, file)
		has := func(wanted func(segment.Record) bool) bool { return slices.ContainsFunc(records, wanted) }
		inQueue, compressed := strings.Contains(file, "/queues/"), has(func(r segment.Record) bool { return r.Flags&segment.FlagCompressed != 0 })
		s.saw("segment roll", inQueue && name.Number > 1)
		s.saw("metadata roll", strings.Contains(file, "/metadata/") && name.Number > 1)
		s.saw("compaction", name.Generation > 0 && !compressed)
		s.saw("compression", compressed)
		s.saw("checkpoint", inQueue && has(func(r segment.Record) bool { return r.Kind == segment.KindCheckpoint && r.Index > 0 }))
		s.saw("seal while running", inQueue && has(func(r segment.Record) bool { return r.Kind == segment.KindSeal }))
	}
}

// recordsOf returns a segment's records, without their payloads.
func recordsOf(disk *simfs.FS, file string) (records []segment.Record) {
	name, _ := segment.ParseName(path.Base(file))
	raw, _ := disk.Bytes(file)
	for r, err := range segment.Scan(bytes.NewReader(raw), name.Seed, 0) {
		if err != nil {
			break
		}
		r.Payload = nil
		records = append(records, r)
	}
	return records
}
