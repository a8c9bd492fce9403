package statelog

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/warrenmq/warren/segment"
)

// Recovery says what opening the two copies found.
type Recovery struct {
	segment.Recovery
	// Lost says that changes which were durable are in neither copy. The state then has all the
	// others, and the log is stopped until AcceptLoss. Any other damage is mended by the next Sync.
	Lost bool
}

// ErrLost is why a log is stopped if its Recovery says Lost.
var ErrLost = errors.New("changes are lost to damage in both of its copies")

// AcceptLoss lets a log that has lost changes go on. The next Sync writes the state over the evidence, which goes to the quarantine.
func (l *Log) AcceptLoss() {
	if errors.Is(l.stopped, ErrLost) {
		l.stopped = nil
	}
}

// Open reads the store's one log of a class into state. It appends nothing.
func (l *Log) Open(disk *segment.Store, class segment.Class, state State) (Recovery, error) {
	l.state = state
	recovery, err := l.openCopies(disk, class)
	if err != nil {
		return Recovery{}, err
	}
	first, second := l.copies[0].found, l.copies[1].found
	unbroken, err := merge(state, first, second)
	if err != nil {
		return Recovery{}, err
	}
	l.version = max(first.version, second.version)
	l.opened = l.version
	lost := len(recovery.Damage) > 0 && !first.vouchesFor(unbroken) && !second.vouchesFor(unbroken)
	if first.version != second.version || first.hasCheckpoint != second.hasCheckpoint || len(recovery.Damage) > 0 {
		l.Changed()
	}
	if lost {
		l.stopped = ErrLost
	}
	for _, c := range l.copies {
		c.found = nil
	}
	return Recovery{Recovery: recovery, Lost: lost}, nil
}

func (l *Log) openCopies(disk *segment.Store, class segment.Class) (both segment.Recovery, err error) {
	ids := [...]segment.LogID{{}, segment.MirrorID}
	var recoveries [len(ids)]segment.Recovery
	var failures [len(ids)]error
	for i, id := range ids {
		l.copies[i] = &logCopy{state: l.state}
		recoveries[i], failures[i] = l.copies[i].open(disk, class, id)
	}
	for i, id := range ids {
		other := 1 - i
		otherIsSound := failures[other] == nil && len(recoveries[other].Damage) == 0 && l.copies[other].found.hasCheckpoint
		if isUnreadable(failures[i]) && otherIsSound {
			recoveries[i], failures[i] = l.copies[i].retryOrSetAside(disk, class, id)
		}
		if failures[i] != nil {
			return both, failures[i]
		}
		both.Damage = append(both.Damage, recoveries[i].Damage...)
		both.Cuts = append(both.Cuts, recoveries[i].Cuts...)
	}
	both.Clean = recoveries[0].Clean && recoveries[1].Clean
	return both, nil
}

// retryOrSetAside moves a copy that fails a second time to the quarantine, and opens it as an empty one.
func (c *logCopy) retryOrSetAside(disk *segment.Store, class segment.Class, id segment.LogID) (segment.Recovery, error) {
	recovery, err := c.open(disk, class, id)
	if !isUnreadable(err) {
		return recovery, err
	}
	files, err := disk.Files(class, id)
	if err != nil {
		return recovery, err
	}
	if err = disk.QuarantineLog(class, id); err != nil {
		return recovery, err
	}
	recovery, err = c.open(disk, class, id)
	recovery.Damage = nil
	for _, file := range files {
		recovery.Damage = append(recovery.Damage, segment.Damage{File: file})
	}
	return recovery, err
}

// merge gives state the later checkpoint, and then every later command that either
// copy has. It returns the last version before which none was missing.
func merge(state State, first, second *contents) (unbroken uint64, err error) {
	base := first
	if !first.hasCheckpoint || second.hasCheckpoint && second.checkpointVersion > first.checkpointVersion {
		base = second
	}
	if base.hasCheckpoint {
		if err = state.Restore(base.checkpoint); err != nil {
			return 0, err
		}
	}
	commands := maps.Clone(first.commands)
	maps.Copy(commands, second.commands)
	unbroken = base.checkpointVersion
	for _, version := range slices.Sorted(maps.Keys(commands)) {
		if version <= base.checkpointVersion {
			continue
		}
		if version == unbroken+1 && base.hasCheckpoint {
			unbroken = version
		} else if first.vouchesFor(unbroken) || second.vouchesFor(unbroken) {
			break // What follows the hole was never durable.
		}
		if err = state.Execute(commands[version]); err != nil {
			return 0, fmt.Errorf("change %d: %w", version, err)
		}
	}
	return unbroken, nil
}

// vouchesFor reports whether the copy shows that no later version was ever durable, as it would have that too.
func (c *contents) vouchesFor(version uint64) bool {
	return c.hasCheckpoint && !c.endsInDamage && c.version <= version
}
