package faults

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/meta"
	"github.com/warrenmq/warren/internal/queue"
	"github.com/warrenmq/warren/internal/repair"
	"github.com/warrenmq/warren/internal/vfs/simfs"
	"github.com/warrenmq/warren/segment"
)

func repairOptions(disk *simfs.FS) repair.Options {
	return repair.Options{FS: disk, Dir: dataDir, Store: segment.Options{SegmentBytes: segmentBytes}}
}

// verifyCrashed runs the offline check. A crash may tear an index file, and nothing else.
func verifyCrashed(disk *simfs.FS) error {
	if _, err := disk.List(dataDir + "/queues"); errors.Is(err, fs.ErrNotExist) {
		return nil // The first boot had not got that far, and the ledger will tell.
	}
	report, err := repair.Verify(repairOptions(disk))
	for _, finding := range report.Findings {
		if finding.Problem != repair.WrongIndex {
			err = errors.Join(err, fmt.Errorf("verify: %s", finding))
		}
	}
	return err
}

// audit boots on what a crash left, and holds it to the ledger.
func (s *simulation) audit(i image) error {
	n := s.resume(i)
	defer n.end()
	var reports error
	if !i.mayReport {
		reports = verifyCrashed(i.disk)
	}
	if err := n.boot(); err != nil {
		return n.explain(err)
	}
	if err := n.checkContents(); err != nil || i.mayReport {
		return n.explain(err)
	}
	return n.explain(errors.Join(reports, n.checkNoDamage()))
}

func (s *simulation) auditAll(images []image) error {
	for _, i := range images {
		if err := s.audit(i); err != nil {
			return err
		}
	}
	return nil
}

func (n *node) checkNoDamage() error {
	if damage := n.broker.Reporter.Damage(); len(damage) > 0 {
		return fmt.Errorf("damage is reported: %+v", damage)
	}
	return nil
}

// checkContents reads all that a node has just booted with, and leaves it held.
func (n *node) checkContents() error {
	missing, err := n.findMissing()
	for _, e := range missing {
		err = errors.Join(err, fmt.Errorf("confirmed %s is lost", e))
	}
	return errors.Join(err, n.checkDeclarations())
}

func (n *node) checkDeclarations() (err error) {
	for key, wanted := range n.declared {
		if exists := n.broker.Definitions.Lookup(key) != nil; exists != wanted {
			err = errors.Join(err, fmt.Errorf("%s exists: %t", broker.Describe(key), exists))
		}
	}
	if n.broker.Definitions.Lookup(meta.QueueKey(vhost, transient)) != nil {
		err = errors.Join(err, errors.New("a transient queue survived"))
	}
	return err
}

// findMissing takes every message, and returns those that are owed and did not come.
func (n *node) findMissing() (missing []entry, err error) {
	for _, name := range slices.Backward(durableQueues) {
		if n.broker.Definitions.Lookup(meta.QueueKey(vhost, name)) != nil {
			got, consumeErr := n.consume(name, 0)
			err = errors.Join(err, consumeErr, checkOrder(got), n.checkOffsets(got))
		}
	}
	found, mirrored := make([]bool, len(n.entries)), make([]bool, len(n.entries))
	for _, d := range n.held {
		found[d.id] = found[d.id] || d.queue != mirror
		mirrored[d.id] = mirrored[d.id] || d.queue == mirror
	}
	n.sim.sawDeliveries(n.held)
	for id, e := range n.entries {
		if e.owed() && !found[id] || e.owedInMirror() && !mirrored[id] {
			missing = append(missing, e)
		}
	}
	forgotten, historyErr := n.findMissingHistory(found)
	return append(missing, forgotten...), errors.Join(err, historyErr, n.wrong)
}

// checkOrder lets forwarded messages be, as forwarding may repeat them.
func checkOrder(got []delivery) error {
	for i := 1; i < len(got) && got[i].queue == got[i].home; i++ {
		if a, b := got[i-1], got[i]; a.priority < b.priority || a.priority == b.priority && a.id >= b.id {
			return fmt.Errorf("%s came before %s", a.message, b.message)
		}
	}
	return nil
}

// checkServes requires a node whose disk works again to have lost nothing, and to take publishes.
func (n *node) checkServes() error {
	n.idle(settleTime)
	n.update(func() {
		n.shaky = false
		for id, e := range n.entries {
			n.entries[id].gone = e.gone || e.doomed
		}
	})
	if err := n.setUp(); err != nil {
		return fmt.Errorf("declaring, once the disk works again: %w", err)
	}
	n.settle(queue.Requeue, every)
	missing, err := n.findMissing()
	if len(missing) > 0 || err != nil {
		return errors.Join(err, fmt.Errorf("the running broker lacks %v", missing))
	}
	for _, home := range slices.Compact(slices.Clone(homes)) {
		if !n.confirm(home, 50) {
			return fmt.Errorf("%s takes no publishes once the disk works again", home)
		}
	}
	return n.checkNoDamage()
}
