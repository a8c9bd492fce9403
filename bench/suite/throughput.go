package suite

import (
	"context"
	"fmt"
	"time"
)

var oneQueueWorkloads = []workload{
	lone,
	{name: "16 B, 100 in flight", bodyBytes: 16, inFlight: 100},
	small,
	{name: "16 B, 10,000 in flight", bodyBytes: 16, inFlight: 10_000},
	{name: "16 B, 1,000 in flight, acked one by one", bodyBytes: 16, inFlight: 1000, ackEvery: 1},
	medium,
	{name: "64 KiB, 1,000 in flight", bodyBytes: 64 << 10, inFlight: 1000},
	{name: "64 KiB, 1,000 in flight, publishing only", bodyBytes: 64 << 10, inFlight: 1000, publishOnly: true},
	large,
}

var busyQueueWorkloads = []workload{
	{name: "1 queue", bodyBytes: 16, inFlight: 1000},
	{name: "10 queues", bodyBytes: 16, inFlight: 1000, queues: 10},
	{name: "100 queues", bodyBytes: 16, inFlight: 1000, queues: 100},
	{name: "1,000 queues", bodyBytes: 16, inFlight: 1000, queues: 1000},
}

var shapedWorkloads = []workload{
	workers,
	{name: "One consumer at prefetch 1, 10 in flight", bodyBytes: 1 << 10, inFlight: 10, prefetch: 1, ackEvery: 1},
	scattered,
	{name: "100 publishers, one confirm each", bodyBytes: 16, inFlight: 1, publishers: 100},
	{name: "Fan-out to 100 queues, 100 in flight", bodyBytes: 16, inFlight: 100, queues: 100, exchangeType: "fanout"},
	{name: "Topic routing to 2 queues, among 1,000 patterns", bodyBytes: 16, inFlight: 1000, queues: 2, exchangeType: "topic", idlePatterns: 1000},
	{name: "TLS, 1 KiB", bodyBytes: 1 << 10, inFlight: 1000, tls: true},
	{name: "A stock client, amqp091-go", bodyBytes: 16, inFlight: 1000, stockClient: true},
}

func throughputScenario(ctx context.Context, s *session) error {
	s.section.Method = "One publisher and one consumer use one queue. " + s.raceMethod() + " After each workload the disk's limit is measured: " +
		"one thread writes as many bodies as are in flight over blocks written before, and waits for fdatasync. " +
		"A broker that writes while it syncs can pass that."
	return withProbeFile(s, func(disk *probeFile) error {
		return s.testbed.withSingles(ctx, singleKinds, func(f field) error {
			return s.race(ctx, f, oneQueueWorkloads, func(w workload, runs []entry[outcome]) error {
				if err := s.addRates(w, runs); err != nil {
					return err
				}
				return addShareOfLimit(s, disk, w, runs[0].value)
			})
		})
	})
}

func addShareOfLimit(s *session, disk *probeFile, w workload, own outcome) error {
	over := s.runTime() / 4
	if w.publishOnly {
		over = s.runTime()
	}
	limit, err := disk.syncedWrites(w.bodyBytes*w.inFlight, over)
	if err != nil {
		return err
	}
	t, rate := s.section.table("Against the disk"), limit.perSecond*float64(w.inFlight)
	t.add(w.name, "Write and fdatasync", perSecond, rate)
	t.add(w.name, "In bytes", mebibytesPerSecond, rate*float64(w.bodyBytes)/(1<<20))
	t.add(w.name, "Warren's share", percent, 100*own.rate()/rate)
	if w.inFlight > 1 {
		return nil
	}
	trip, err := loopbackRoundTrips(over)
	if err != nil {
		return err
	}
	t, confirm := s.section.table("Against the least possible wait"), time.Duration(own.ConfirmLatency.P50)*time.Microsecond
	t.addMicros(w.name, "One fdatasync", limit.median)
	t.addMicros(w.name, "A loopback round trip", trip.median)
	t.addMicros(w.name, "Warren's median confirm", confirm)
	t.add(w.name, "Against their sum", times, float64(confirm)/float64(limit.median+trip.median))
	return nil
}

func busyQueuesScenario(ctx context.Context, s *session) error {
	s.section.Method = "One publisher sends 16 B messages to each queue in turn, with 1,000 in flight over them all, " +
		"and one consumer subscribes to every queue. Each queue has had a message just before, so none is idle. " + s.raceMethod() + " A share is of the same round's rate with one queue."
	return s.testbed.withSingles(ctx, singleKinds, func(f field) error {
		alone := map[*contestant]float64{}
		return s.race(ctx, f, busyQueueWorkloads, func(w workload, runs []entry[outcome]) error {
			s.section.table(rateTable) // It comes first.
			for _, run := range runs {
				if w.queues == 0 {
					alone[run.contestant] = run.value.rate()
				} else if whole := alone[run.contestant]; whole > 0 {
					s.section.table("Share of one queue's rate").add(w.name, run.column, percent, 100*run.value.rate()/whole)
				}
			}
			return s.addRates(w, runs)
		})
	})
}

func shapesScenario(ctx context.Context, s *session) error {
	s.section.Method = fmt.Sprintf("Messages are of 16 B, with 1,000 in flight, unless the row says otherwise. %s The rate of a fan-out counts deliveries. "+
		"Topic routing alternates between two keys, so that no route is reused, and none of the patterns (of words, `*` and `#`) matches. "+
		"The stock client takes the generator's place.", s.raceMethod())
	return s.testbed.withSingles(ctx, singleKinds, func(f field) error { return s.race(ctx, f, shapedWorkloads, s.addRates) })
}
