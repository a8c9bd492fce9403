//go:build external

package campaign

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	"github.com/warrenmq/warren/tests/internal/client"
)

type depth struct {
	All         int `json:"messages"`
	Retrying    int `json:"messages_retrying"`
	DeadLetters int `json:"messages_dlx"`
	Ready       int `json:"messages_ready"`
	Unacked     int `json:"messages_unacknowledged"`
}

// isDrained has the broker's word for it. A message that is owed all the same is the checker's to report.
func (r *run) isDrained(queue string) error {
	left, err := fetch[depth](r.t.Context(), r.machines[0], client.Path("queues", "/", queue))
	if err == nil && left != (depth{}) {
		err = fmt.Errorf("%s has %+v", queue, left)
	}
	return err
}

// checkNothingIsStranded leaves the consumers connected, as closing one would free what it is thought to hold.
func (r *run) checkNothingIsStranded() {
	for _, queue := range queues[:len(queues)-1] {
		left := func() int { return r.history.owed(everywhere)[queue] }
		if err := r.whileShrinking(left, func() error { return r.isDrained(queue) }); err != nil {
			r.find(stranded, "%v", err)
		}
	}
}

// whileShrinking waits for a check to pass for as long as a backlog shrinks, which is only slow.
func (r *run) whileShrinking(backlog func() int, check func() error) error {
	for before := math.MaxInt; ; {
		err := r.within(r.recovery, check)
		left := backlog()
		if err == nil || left >= before {
			return err
		}
		before = left
	}
}

// checkReplicasAgree gives every queue a few more messages, and compares what the nodes' files hold.
func (r *run) checkReplicasAgree() {
	publishers := r.startPublishers()
	r.wait(300 * time.Millisecond)
	publishers.stop()
	r.note("compare the replicas")
	if err := r.within(patience, r.isSettled); err != nil {
		r.find(diverged, "%v", err)
		return
	}
	if err := r.within(patience, r.compareCopies); err != nil {
		r.find(diverged, "%v", err)
	}
	for _, m := range r.machines {
		rewritten, _ := filepath.Glob(filepath.Join(m.DataDir(), "queues", "*", "0*-000[1-9]-*.seg")) // The pattern is well formed.
		r.tally.compacted = r.tally.compacted || len(rewritten) > 0
	}
}

// checkMetadataAgrees compares what each node has of the definitions.
func (r *run) checkMetadataAgrees() {
	err := r.within(patience, func() error {
		var first json.RawMessage
		for i, m := range r.machines {
			own, err := fetch[json.RawMessage](r.t.Context(), m, "/api/definitions")
			if err != nil {
				return err
			}
			if i == 0 {
				first = own
			}
			if !bytes.Equal(own, first) {
				return fmt.Errorf("%s has %s\n  %s has %s", r.machines[0], first, m, own)
			}
		}
		return nil
	})
	if err != nil {
		r.find(split, "%v", err)
	}
}

// stored is what replicas must agree on, of a line in an export.
type stored struct {
	Queue, Properties, Body string
	Time, Offset            int64
	LeftAs                  string `json:"left_as"`
}

func (r *run) compareCopies() error {
	exports := map[string]map[string][]stored{}
	for _, m := range r.machines {
		var err error
		if exports[m.Name], err = m.export(); err != nil {
			return fmt.Errorf("exporting from %s: %w", m, err)
		}
	}
	for _, queue := range r.allQueues() {
		status, err := r.replicas(queue)
		if err != nil {
			return err
		}
		for _, member := range status.Members {
			if own, leaders := exports[member.Node][queue], exports[status.Leader][queue]; !slices.Equal(own, leaders) {
				return fmt.Errorf("the %d messages of %s on %s are not the %d on %s", len(own), queue, member.Node, len(leaders), status.Leader)
			}
		}
	}
	return nil
}

// export returns the live messages in its files, by queue.
func (m *machine) export() (map[string][]stored, error) {
	output, err := exec.Command(m.Options.Binary, "store", "export", "--data-dir", m.DataDir()).Output()
	if exit, failed := errors.AsType[*exec.ExitError](err); failed {
		return nil, fmt.Errorf("%w: %s", err, exit.Stderr)
	}
	messages := map[string][]stored{}
	for line := range bytes.Lines(output) {
		var message stored
		err = errors.Join(err, json.Unmarshal(line, &message))
		messages[message.Queue] = append(messages[message.Queue], message)
	}
	return messages, err
}

// drain has one consumer take all that is left in each queue.
func (r *run) drain() {
	r.note("drain")
	consumers := r.newCrowd()
	defer consumers.stop()
	for _, queue := range queues {
		m := pick(r.rng, r.machines...)
		consumers.add(r.rng, func(ctx context.Context, rng *rand.Rand) {
			r.consume(ctx, rng, m, consumer{queue: queue, alone: true}, 100, eager)
		})
	}
	if r.forwards {
		r.release()
		r.addLastReader(consumers)
	}
	// The API's figures may be a moment old, so a message is lost only if they stay at zero without it.
	const certainty = 2 * time.Second
	busyAt, lastOwed := time.Now(), ""
	err := r.within(patience, func() error {
		if err := r.allAreDrained(); err != nil {
			busyAt = time.Now()
			return err
		}
		owed := r.history.owed(everywhere)
		if now := fmt.Sprint(owed); now != lastOwed {
			busyAt, lastOwed = time.Now(), now // A stream is never empty, so only this shows that its reader is still at work.
		}
		if len(owed) > 0 && time.Since(busyAt) < certainty {
			return fmt.Errorf("messages are owed: %v", owed)
		}
		return nil
	})
	if err != nil {
		r.find(stranded, "in the last drain: %v", err)
	}
}

// allAreDrained is isDrained for every queue, and for the delaying exchange.
func (r *run) allAreDrained() (failures error) {
	if r.forwards {
		failures = r.holdsNoDelays()
	}
	type row struct {
		Name string
		depth
	}
	rows, err := fetch[[]row](r.t.Context(), r.machines[0], "/api/queues")
	for _, queue := range rows {
		if queue.depth != (depth{}) && queue.Name != streamQueue {
			failures = errors.Join(failures, fmt.Errorf("%s has %+v", queue.Name, queue.depth))
		}
	}
	return errors.Join(failures, err)
}
