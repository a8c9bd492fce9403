package queue

import (
	"testing"

	"github.com/warrenmq/warren/internal/queue/fsm"
)

func TestConfigureOpensAStoredQueueOnlyToTakeMessagesFromIt(t *testing.T) {
	for name, change := range map[string]struct {
		config fsm.Config
		opens  bool
		ready  int
	}{
		"a limit that it is within": {fsm.Config{MaxLength: fsm.Limit{Value: 3, Set: true}, DeadLetters: true}, false, 3},
		"a limit that it is over":   {fsm.Config{MaxLength: fsm.Limit{Value: 2, Set: true}}, true, 2},
		"a time to live":            {fsm.Config{InheritedTTL: fsm.Limit{Value: 1 << 50, Set: true}}, true, 3},
	} {
		t.Run(name, func(t *testing.T) {
			r := start(t, setup{})
			r.confirm(words("a b c")...)
			r.restart()
			r.slot.Configure(change.config)
			equal(t, "opened", r.isOpen(), change.opens)
			eventually(t, "the ready count", func() bool { return r.counts().Ready == change.ready })
		})
	}
}
