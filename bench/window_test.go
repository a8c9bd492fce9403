package bench

import "testing"

func TestWindowMovesOnlyPastConfirmedMessages(t *testing.T) {
	w := newWindow(5)
	w.sent.Store(5)
	for _, step := range []struct {
		tag      uint64
		multiple bool
		released uint64
	}{{2, false, 0}, {4, false, 0}, {1, false, 2}, {3, true, 2}, {0, true, 1}} {
		if err := w.confirm(step.tag, step.multiple, 40); err != nil {
			t.Fatal(err)
		}
		if released := w.release(); released != step.released {
			t.Fatalf("%+v released %d", step, released)
		}
	}
	if p := w.latency.percentiles(); p.P50 != 40 || w.latency.histogram.TotalCount() != 5 {
		t.Errorf("got %+v from %d latencies", p, w.latency.histogram.TotalCount())
	}
	wantError(t, w.confirm(6, true, 0), "only 5 were sent")
}
