package queue

import (
	"cmp"
	"slices"
	"sort"
	"time"

	"github.com/warrenmq/warren/index"
	"github.com/warrenmq/warren/internal/msglog"
	"github.com/warrenmq/warren/internal/queue/fsm"
	"github.com/warrenmq/warren/segment"
)

// releasePatience bounds how long Release waits. The rest of a large one follows by itself.
const releasePatience = 10 * time.Second

// Release ends the wait of some delayed or retrying messages or, with none named, of all. It returns how many were waiting.
func (q *Queue) Release(ids []segment.MessageID) (int, error) {
	q.log.Lock()
	defer q.log.Unlock()
	if err := q.log.Serve(); err != nil {
		return 0, err
	}
	d := q.driver
	// A sort that is under way is given up, so they keep these IDs.
	waiting := among(new(d.machine.Waiting()), ids)
	d.run(&fsm.Hastened{IDs: &waiting})
	q.log.AwaitWhile(releasePatience, d.machine.IsHastening)
	if err := q.log.Stopped(); err != nil {
		return 0, err
	}
	return int(waiting.Len()), d.writer.AwaitRemoval()
}

// browseWaiting merges the first of each sorted lane with the inbox, and with the messages that are backing off.
func (q *Queue) browseWaiting(query *Query) (page Page, err error) {
	from, scheduled := fsm.Due{At: query.FromDue, ID: query.From}, q.driver.machine.Scheduled()
	first, backingOff := q.driver.machine.BackingOff(from, query.Count+1)
	page.Total = backingOff + scheduled.Len()
	q.log.Unlocked(func() {
		err = q.log.Scan(func(scanner *msglog.Scanner) error {
			dues := dueReader{scanner: scanner, config: query.config, ids: &scheduled}
			for _, lane := range query.lanesInOrder(&scheduled) {
				first = dues.appendFirst(first, lane, from, query.Count+1)
				slices.SortFunc(first, fsm.Due.Compare)
				first = first[:min(len(first), query.Count+1)]
			}
			if dues.err != nil {
				return dues.err
			}
			return query.readInOrder(scanner, first, &page)
		})
	})
	return page, err
}

func (query *Query) readInOrder(scanner *msglog.Scanner, dues []fsm.Due, page *Page) error {
	size := 0
	for i, due := range dues {
		if i == query.Count || size >= maxPageBytes {
			page.Next, page.NextDue, page.More = due.ID, due.At, true
			break
		}
		entry, _, err := query.read(scanner, due.ID)
		if err != nil {
			return err
		}
		if page.Scanned++; entry != nil {
			entry.Position = uint64(i)
			page.Entries = append(page.Entries, *entry)
			size += len(entry.Body) + entry.EnvelopeBytes()
		}
	}
	return nil
}

// dueReader reads when a schedule's messages are due.
type dueReader struct {
	scanner *msglog.Scanner
	config  *fsm.Config
	ids     *index.Set
	err     error
}

// read gives a message that has gone meanwhile no time.
func (r *dueReader) read(id segment.MessageID) fsm.Due {
	m, _, err := r.scanner.ReadEnvelope(id)
	if r.err = cmp.Or(r.err, err); m == nil {
		return fsm.Due{At: -1, ID: id}
	}
	return fsm.Due{At: r.config.DueAt(m), ID: id}
}

// appendFirst appends at least so many of a lane's messages from one on, if it has them.
func (r *dueReader) appendFirst(dues []fsm.Due, lane index.Run, from fsm.Due, count int) []fsm.Due {
	isSorted := lane.First.Lane() != r.config.Inbox()
	if isSorted && from.At > 0 {
		earlier := sort.Search(int(r.ids.CountWithin(lane)), func(i int) bool { return r.read(r.ids.Skip(lane, uint64(i))).Compare(from) >= 0 })
		if uint64(earlier) == r.ids.CountWithin(lane) {
			return dues
		}
		lane.First = r.ids.Skip(lane, uint64(earlier))
	}
	for run := range r.ids.Within(lane) {
		for id := run.First; id < run.Next; id++ {
			if isSorted && count == 0 {
				return dues
			}
			if due := r.read(id); due.Compare(from) >= 0 {
				dues, count = append(dues, due), count-1
			}
		}
	}
	return dues
}
