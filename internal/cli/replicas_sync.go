package cli

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/warrenmq/warren/internal/admin"
	"github.com/warrenmq/warren/internal/cluster"
	"github.com/warrenmq/warren/internal/repair"
)

const (
	syncPollInterval   = 100 * time.Millisecond
	syncReportInterval = time.Second
	// syncPatience is how long nothing may be fetching. It outlasts an election.
	syncPatience = 20 * time.Second
	// joinPatience is how long new members get to join, as one that is down never does.
	joinPatience = 3 * time.Second
)

func newSyncCommand() *cobra.Command {
	var noWait bool
	cmd := queueCommand("sync NAME", "Have a queue's mirrors fetch the messages that they lack", cobra.ExactArgs(1), func(q remoteQueue, _ []string) error {
		if err := q.awaitNewMembers(); err != nil {
			return err
		}
		if err := q.act("sync"); err != nil || noWait {
			return err
		}
		return q.awaitSync()
	})
	cmd.Flags().BoolVar(&noWait, "no-wait", false, "start it, and do not wait for its end")
	return withLongTimeout(cmd)
}

// awaitNewMembers lets a policy that has just been set take effect, as a sync reaches only the mirrors that there are.
func (q remoteQueue) awaitNewMembers() error {
	joining := func(m cluster.Replica) bool { return m.Running && !m.Votes && !m.Syncing }
	for start := time.Now(); time.Since(start) < joinPatience; time.Sleep(syncPollInterval) {
		replicas, err := q.replicas()
		if err != nil || len(replicas.Members) >= replicas.Wanted && !slices.ContainsFunc(replicas.Members, joining) {
			return err
		}
	}
	return nil
}

// awaitSync reports progress on standard error until every member has every message.
func (q remoteQueue) awaitSync() error {
	watch := syncWatch{activeAt: time.Now()}
	for {
		replicas, err := q.replicas()
		if q.ctx.Err() != nil {
			return errors.New("gave up waiting, but the sync goes on: warren queues replicas shows it")
		} else if err != nil {
			return err
		}
		progress, done, err := watch.see(replicas, time.Now())
		switch {
		case err != nil:
			return errors.New(Printable(err.Error()))
		case done && q.json:
			return printIndented(q.OutOrStdout(), replicas)
		case done:
			return PrintRows(q.OutOrStdout(), replicaRows(replicas))
		case progress != "":
			q.PrintErrln(Printable(progress))
		}
		time.Sleep(syncPollInterval)
	}
}

// syncWatch judges a sync by successive looks at the members.
type syncWatch struct{ activeAt, reportedAt time.Time }

// see returns a line of progress when one is due, and an error once waiting is of no use.
func (w *syncWatch) see(q admin.Replicas, now time.Time) (progress string, done bool, err error) {
	var behind, down []string
	if q.Leader == "" {
		behind = append(behind, "the queue has no leader")
	}
	for _, m := range q.Members {
		if !m.Running {
			down = append(down, m.Node)
		} else if !m.Synchronised {
			text := m.Node + " lacks " + repair.Count(m.Missing, "message")
			if left := timeLeft(m); left != "" {
				text += ", about " + left + " left"
			}
			if behind = append(behind, text); m.Syncing {
				w.activeAt = now
			}
		}
	}
	switch state := strings.Join(behind, "; "); {
	case state == "" && len(down) > 0:
		return "", false, fmt.Errorf("the running members are synchronised, but these are down: %s", strings.Join(down, ", "))
	case state == "":
		return "", true, nil
	case now.Sub(w.activeAt) > syncPatience:
		return "", false, fmt.Errorf("the sync has stopped, or was cancelled: %s", state)
	case now.Sub(w.reportedAt) >= syncReportInterval:
		w.reportedAt, progress = now, state
	}
	return progress, false, nil
}
