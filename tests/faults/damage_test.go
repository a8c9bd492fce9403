package faults

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/warrenmq/warren/internal/meta"
	"github.com/warrenmq/warren/internal/repair"
	"github.com/warrenmq/warren/internal/vfs/simfs"
	"github.com/warrenmq/warren/parity"
	"github.com/warrenmq/warren/segment"
)

// stopped is a cleanly closed store.
type stopped struct {
	*node
	// owners names the queue of each log's directory.
	owners map[string]string
}

func (s *simulation) stoppedStore() (stopped, error) {
	store := stopped{s.fresh(s.seed), map[string]string{}}
	err := store.live(workloadSteps, func() {
		if store.broker == nil {
			return
		}
		for _, entity := range store.broker.Definitions.List(meta.KindQueue, meta.KindExchange) {
			if id, durable := meta.DurableLog(entity); durable {
				store.owners[id.String()] = entity.Key().Name
			}
		}
	})
	outwait()
	return store, errors.Join(err, flush(store.disk))
}

// flush does what the kernel does within a minute, for the index files.
func flush(disk *simfs.FS) error {
	for _, name := range disk.Files() {
		file, err := disk.Open(name)
		if err == nil {
			err = errors.Join(file.Sync(), file.Close(), disk.SyncDir(path.Dir(name)))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// injury is a copy of a store with one file damaged.
type injury struct {
	image
	// harmed has the queues that may have lost messages.
	harmed map[string]bool
}

func (s stopped) injure() (injury, error) {
	hurt := injury{image: image{knowledge: s.clone(), disk: s.disk.PowerCut()}, harmed: map[string]bool{}}
	file := pick(s.node, slices.DeleteFunc(hurt.disk.Files(), func(file string) bool {
		size, _ := hurt.disk.Size(file)
		return size == 0 || strings.Contains(file, "/pool/") || strings.Contains(file, "/transient/")
	})...)
	size, err := hurt.disk.Size(file)
	offset, kind := s.rng.Int64N(size), pick(s.node, "flip", "zero", "truncate")
	length := min(size-offset, pick[int64](s.node, 8, 512, 4096))
	switch kind {
	case "flip":
		err = errors.Join(err, hurt.disk.Flip(file, offset))
	case "zero":
		err = errors.Join(err, hurt.disk.Zero(file, offset, length))
	default:
		err = errors.Join(err, hurt.disk.Cut(file, offset))
	}
	owner := s.owners[path.Base(path.Dir(file))]
	hurt.history = append(hurt.history, fmt.Sprintf("DAMAGE: %s %s (%s) at %d of %d, length %d", kind, file, owner, offset, size, length))
	if path.Ext(file) == segment.Extension && !isMendable(s.disk, file, kind, size-offset) {
		hurt.harmed[owner] = true
	}
	return hurt, err
}

// isMendable reports whether a segment has parity for all its bytes, and loses no more than a block.
func isMendable(disk *simfs.FS, file, kind string, bytesToEnd int64) bool {
	name, _ := segment.ParseName(path.Base(file))
	size, _ := disk.Size(file)
	raw, _ := disk.Bytes(strings.TrimSuffix(file, segment.Extension) + segment.ParityExtension)
	stored, err := parity.Open(bytes.NewReader(raw), int64(len(raw)), name.Seed)
	return err == nil && stored.Length() == size && (kind != "truncate" || bytesToEnd <= 4096)
}

// examine boots on a copy of a damaged store, and returns what it no longer has.
func (s *simulation) examine(hurt injury) ([]entry, error) {
	copied := hurt.image
	copied.disk = hurt.disk.Kill()
	n := s.resume(copied)
	defer n.end()
	n.harmed = hurt.harmed
	if err := n.boot(); err != nil {
		return nil, n.explain(err)
	}
	missing, err := n.findMissing()
	for _, e := range missing {
		if !hurt.harmed[e.home] && !hurt.harmed[e.next] {
			err = errors.Join(err, fmt.Errorf("%s is lost, though its files are intact", e))
		}
	}
	if len(missing) > 0 && len(n.broker.Reporter.Damage()) == 0 {
		err = errors.Join(err, fmt.Errorf("the loss of %v is not reported", missing))
	}
	err = errors.Join(err, n.checkDeclarations())
	if err = errors.Join(err, n.setUp()); err == nil && !n.confirm(plain, 50) {
		err = errors.New("a publish is refused")
	}
	return missing, n.explain(err)
}

func (s *simulation) damageBytes() error {
	const injuries = 60
	store, err := s.stoppedStore()
	for i := 0; i < injuries && err == nil; i++ {
		var hurt injury
		if hurt, err = store.injure(); err == nil {
			_, err = s.examine(hurt)
		}
	}
	return err
}

// cutRepair cuts the power at each sync point of a repair, and runs it again.
func (s *simulation) cutRepair() error {
	const injuries = 4
	store, err := s.stoppedStore()
	for i := 0; i < injuries && err == nil; i++ {
		var hurt injury
		if hurt, err = store.injure(); err == nil {
			err = s.cutRepairOf(hurt)
		}
	}
	return err
}

func (s *simulation) cutRepairOf(hurt injury) error {
	lost, err := s.examine(hurt)
	if err != nil {
		return err
	}
	for _, e := range lost {
		hurt.entries[e.id].released, hurt.entries[e.id].forgotten = true, true
	}
	n := s.start(hurt.image)
	n.watch(n.cutAroundSyncs(2, 1))
	report, err := repair.Repair(repairOptions(n.disk), false)
	if err != nil {
		return n.explain(fmt.Errorf("repair: %w", err))
	}
	interrupted := len(n.taken)
	n.cut(2, "after the repair")
	for i, cut := range n.taken {
		again := s.resume(cut)
		again.harmed = hurt.harmed
		if i >= interrupted {
			if err = again.checkNoBadBytes(); err != nil {
				again.end()
				return again.explain(err)
			}
		}
		if err = again.repairAgain(report, n.disk); err != nil {
			return again.explain(err)
		}
	}
	return nil
}

// checkNoBadBytes holds a repair that has ended to what it reported. Only an index may be lost again.
func (n *node) checkNoBadBytes() error {
	report, err := repair.Verify(repairOptions(n.disk))
	if slices.ContainsFunc(report.Findings, func(f repair.Finding) bool { return f.Problem == repair.DamagedBytes }) {
		return fmt.Errorf("after the repair, verify says %+v", report)
	}
	return err
}

// repairAgain must end where the repair that was never interrupted did.
func (n *node) repairAgain(first repair.Report, finished *simfs.FS) error {
	defer n.end()
	if _, err := repair.Repair(repairOptions(n.disk), false); err != nil {
		return fmt.Errorf("the second repair: %w", err)
	}
	if report, err := repair.Verify(repairOptions(n.disk)); err != nil || !report.Sound() || report.Messages != first.Messages {
		return errors.Join(err, fmt.Errorf("the first repair found %+v, and after the second, verify says %+v", first, report))
	}
	if err := errors.Join(checkQuarantine(n.disk, finished), n.boot()); err != nil {
		return err
	}
	return errors.Join(n.checkContents(), n.checkNoDamage())
}

// checkQuarantine requires the same bad bytes and findings as an uninterrupted repair kept.
func checkQuarantine(disk, finished *simfs.FS) error {
	for _, file := range finished.Files() {
		if !strings.Contains(file, "/quarantine/") {
			continue
		}
		wanted, _ := finished.Bytes(file)
		kept, err := disk.Bytes(file)
		if err != nil || !slices.Equal(kept, wanted) || path.Ext(file) == ".json" && !json.Valid(kept) {
			return errors.Join(err, fmt.Errorf("%s has %d bytes, and not the right %d", file, len(kept), len(wanted)))
		}
	}
	return nil
}
