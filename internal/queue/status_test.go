package queue

import "testing"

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
