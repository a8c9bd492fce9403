package queue

import "testing"

func TestConfigureOpensAStoredQueueOnlyToTakeMessagesFromIt(t *testing.T) {
	for name, change := range map[string]struct {
		config Config
		opens  bool
		ready  int
	}{
		"a limit that it is within": {Config{MaxLength: Limit{Value: 3, Set: true}, DeadLetters: true}, false, 3},
		"a limit that it is over":   {Config{MaxLength: Limit{Value: 2, Set: true}}, true, 2},
		"a time to live":            {Config{InheritedTTL: Limit{Value: 1 << 50, Set: true}}, true, 3},
	} {
		t.Run(name, func(t *testing.T) {
			r := start(t, setup{})
			r.confirm(words("a b c")...)
			r.restart()
			r.Configure(change.config)
			equal(t, "opened", r.opened != nil, change.opens)
			eventually(t, "the ready count", func() bool { return r.counts().Ready == change.ready })
		})
	}
}
