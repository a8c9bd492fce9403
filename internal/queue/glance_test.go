package queue

import "testing"

func TestGlanceNeitherOpensNorWaits(t *testing.T) {
	// With no store, opening it would panic.
	q := new(Node).New(Spec{Stored: true}, Config{})
	q.surveyed = &Status{Ready: 7}
	if g := q.Glance(nil); g.Ready != 7 || !g.Serves || g.IdleSince.IsZero() {
		t.Errorf("a closed queue shows %+v", g)
	}
	givenUp := make(chan struct{})
	close(givenUp)
	q.mu.Lock()
	q.surveyed = &Status{Ready: 8}
	if g := q.Glance(givenUp); g.Ready != 7 {
		t.Errorf("a busy queue shows %+v", g)
	}
	q.mu.Unlock()
	if g := q.Glance(nil); g.Ready != 8 {
		t.Errorf("afterwards it shows %+v", g)
	}
}
