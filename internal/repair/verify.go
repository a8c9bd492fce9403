package repair

import (
	"slices"

	"github.com/warrenmq/warren/internal/queue"
)

// Verify checks every checksum, and each index against its segment. It writes nothing.
func Verify(options Options) (Report, error) {
	return visitAll(options, reading, (*store).examineMetadata, func(s *store, t *target, q *queue.Offline) (*examination, error) {
		return s.examineQueue(t, q, s.scanner.compareIndex)
	})
}

// RebuildIndex writes every index file again from the segments alone, and
// reports the damage that it meets.
func RebuildIndex(options Options) (Report, error) {
	return visitAll(options, writing, (*store).examineMetadata, func(s *store, t *target, q *queue.Offline) (*examination, error) {
		// An index vouches for the bytes that it lists, so they are synced first.
		if err := q.Seal(); err != nil {
			return nil, err
		}
		return s.examineQueue(t, q, s.scanner.writeIndex)
	})
}

// visitAll visits the metadata and then each queue, and adds up their reports.
func visitAll(options Options, mode access, visitMetadata func(*store, []*target) (*examination, error),
	visitQueue func(*store, *target, *queue.Offline) (*examination, error),
) (Report, error) {
	var parts []Report
	err := withStore(options, mode, func(s *store) error {
		targets, err := s.targets()
		if err != nil {
			return err
		}
		if s.only != nil {
			targets = slices.DeleteFunc(targets, func(t *target) bool { return !s.only(t) })
		}
		parts = make([]Report, 1+len(targets))
		if s.includesMetadata() {
			e, err := visitMetadata(s, targets)
			if err != nil {
				return err
			}
			parts[0] = e.Report
			s.addWitness(&parts[0], mode)
			if s.member() {
				if err = s.examineClusterLogs(&parts[0]); err != nil {
					return err
				}
			}
		}
		return s.eachTarget(targets, func(i int) error {
			return s.withQueue(targets[i], func(q *queue.Offline) error {
				e, err := visitQueue(s, targets[i], q)
				if e != nil {
					parts[1+i] = e.Report
				}
				return err
			})
		})
	})
	return merge(parts), err
}
