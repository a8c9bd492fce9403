package queue

import (
	"testing"

	"github.com/warrenmq/warren/segment"
)

func TestReportNeitherOpensNorWaits(t *testing.T) {
	r := start(t, setup{})
	r.confirm(words("a b c d e f g")...)
	r.restart()
	if got := r.Report(nil); got.Ready != 7 || !got.Serves || got.IdleSince.IsZero() || r.isOpen() {
		t.Errorf("a closed queue shows %+v", got)
	}
	r.confirm(words("h")...)
	givenUp := make(chan struct{})
	close(givenUp)
	r.log.Lock()
	if got := r.Report(givenUp); got.Ready != 7 {
		t.Errorf("a busy queue shows %+v", got)
	}
	r.log.Unlock()
	if got := r.Report(nil); got.Ready != 8 {
		t.Errorf("afterwards it shows %+v", got)
	}
}

func TestClosedQueueGetsParityWithoutOpening(t *testing.T) {
	r := start(t, setup{})
	r.confirm(words("a b c")...)
	r.restart()
	equal(t, "open", r.isOpen(), false)
	equal(t, "parity files", len(filesEnding(r.disk, segment.ParityExtension)), 1)

	file := filesEnding(r.disk, segment.Extension)[0]
	raw, _ := r.disk.Bytes(file)
	check(t, r.disk.Zero(file, 0, int64(len(raw))/2))
	equal(t, "after damage", bodies(r.getAll()), "a b c")
}
