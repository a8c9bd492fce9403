package bench

import "testing"

// account enters each consumer's sequence numbers, all of one queue, and reconciles them.
func account(c Config, consumers ...[]uint64) error {
	c.Consumers = len(consumers)
	var ledgers []*ledger
	for _, sequences := range consumers {
		l := newLedger(&c, 0)
		for _, sequence := range sequences {
			if err := l.enter(stamp{sequence: sequence}); err != nil {
				return err
			}
		}
		ledgers = append(ledgers, l)
	}
	return reconcile(ledgers)
}

func TestConsumersShareAQueue(t *testing.T) {
	if err := account(DefaultConfig(), []uint64{0, 3, 4}, []uint64{1, 2}); err != nil {
		t.Fatal(err)
	}
	wantError(t, account(DefaultConfig(), []uint64{0, 1, 4}, []uint64{1, 4}), "lost some messages")
	wantError(t, account(DefaultConfig(), []uint64{2, 0}, []uint64{1}), "reordered")
}

func TestOrderHoldsWithinAPriority(t *testing.T) {
	c := DefaultConfig()
	c.Priorities, c.FirstSequence = 3, 10
	if err := account(c, []uint64{11, 14, 10, 13, 12, 15}); err != nil {
		t.Fatal(err)
	}
	wantError(t, account(c, []uint64{14, 11}), "message 14 when 11 was due")
}

func TestLedgerRefusesAnotherQueuesMessage(t *testing.T) {
	c := DefaultConfig()
	c.Queues = 2
	wantError(t, newLedger(&c, 0).enter(stamp{stream: 1}), "not sent to it")
	wantError(t, newLedger(&c, 0).enter(stamp{stream: 2}), "not sent to it")
}
