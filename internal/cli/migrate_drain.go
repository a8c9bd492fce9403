package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"regexp"
	"strconv"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/warrenmq/warren/internal/admin"
	"github.com/warrenmq/warren/internal/migrate"
)

// draining is the flags of migrate --drain.
type draining struct {
	migrate.Drain
	wanted, back           bool
	queues, except         string
	rabbitAMQP, warrenAMQP string
}

var drainOnlyFlags = []string{"follow", "back", "vhost", "queues", "except", "settle", "prefetch", "user-id-to-header", "from-amqp", "amqp"}

func (d *draining) addFlags(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.BoolVar(&d.wanted, "drain", false, "move the queued messages, in place of copying the definitions")
	flags.BoolVar(&d.Follow, "follow", false, "keep draining until interrupted")
	flags.BoolVar(&d.back, "back", false, "drain Warren into RabbitMQ, to roll back")
	flags.StringVarP(&d.VHost, "vhost", "p", "", "drain only this virtual host")
	flags.StringVar(&d.queues, "queues", "", "drain only the queues that match this regular expression")
	flags.StringVar(&d.except, "except", "", "do not drain the queues that match this regular expression")
	flags.DurationVar(&d.Settle, "settle", migrate.DefaultSettle, "how long the queues must stay empty before a drain ends")
	flags.IntVar(&d.Prefetch, "prefetch", 500, "the most messages of a queue that are under way")
	flags.BoolVar(&d.UserIDToHeader, "user-id-to-header", false, "move the user_id property into a header, for a login without the impersonator tag")
	flags.StringVar(&d.rabbitAMQP, "from-amqp", "", "RabbitMQ's AMQP URL, if not the API's host with the port that it reports")
	flags.StringVar(&d.warrenAMQP, "amqp", "", "Warren's AMQP URL, likewise")
}

func (d *draining) checkFlags(r *remote) (err error) {
	for _, name := range drainOnlyFlags {
		if !d.wanted && r.Flags().Changed(name) {
			return fmt.Errorf("--%s needs --drain", name)
		}
	}
	if d.Queues, err = queuePattern("queues", d.queues); err == nil {
		d.Except, err = queuePattern("except", d.except)
	}
	return err
}

func queuePattern(flag, text string) (*regexp.Regexp, error) {
	if text == "" {
		return nil, nil
	}
	pattern, err := regexp.Compile(text)
	if err != nil {
		return nil, fmt.Errorf("--%s: %w", flag, err)
	}
	return pattern, nil
}

// unfinishedDrain tells a script that the source must not be switched off yet.
type unfinishedDrain struct{}

func (unfinishedDrain) Error() string { return "the drain is not complete" }
func (unfinishedDrain) ExitCode() int { return 2 }

func (d *draining) run(r *remote, rabbit *admin.Client) error {
	ctx := r.Context()
	if r.Flags().Changed("timeout") {
		ctx = r.ctx
	}
	interruptible, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	defer stop()
	// A second signal ends the program at once, which costs duplicates at most.
	defer context.AfterFunc(interruptible, stop)()
	if err := migrate.CheckWarren(r.ctx, r.client); err != nil {
		return err
	}
	d.From, d.To = migrate.Endpoint{API: rabbit, AMQP: d.rabbitAMQP}, migrate.Endpoint{API: r.client, AMQP: d.warrenAMQP}
	if d.back {
		d.From, d.To = d.To, d.From
	}
	d.Progress = drainProgress(r.newTicker())
	outcome, err := d.Run(interruptible)
	if outcome == nil {
		return err
	}
	if r.json {
		err = errors.Join(err, printIndented(r.OutOrStdout(), outcome))
	} else {
		err = errors.Join(err, PrintRows(r.OutOrStdout(), outcomeRows(outcome, d.From.API.Address())))
	}
	if err == nil && !outcome.Complete && !d.Follow {
		return unfinishedDrain{}
	}
	return err
}

// drainProgress keeps quiet while nothing changes, as a drain may follow for days.
func drainProgress(lines *ticker) func(migrate.Progress) {
	var shown *migrate.Progress
	return func(p migrate.Progress) {
		if shown != nil && *shown == p || time.Since(lines.reportedAt) < reportInterval {
			return
		}
		shown = &p
		line := fmt.Sprintf("%d moved, %d ready, %d unacked", p.Moved, p.Ready, p.Unacked)
		if p.Problem != "" {
			line += "; " + p.Problem
		}
		lines.report(Printable(line))
	}
}

func outcomeRows(o *migrate.Outcome, source string) (rows [][]string) {
	number := func(n int64) string { return strconv.FormatInt(n, 10) }
	if len(o.Queues) > 0 {
		rows = append(rows, []string{"VHOST", "QUEUE", "MOVED", "READY", "UNACKED", "NOTE"})
		for _, q := range o.Queues {
			rows = append(rows, []string{string(q.VHost), string(q.Name), number(q.Moved), number(q.Ready), number(q.Unacked), q.Note})
		}
		rows = append(rows, nil)
	}
	rows = append(rows, []string{fmt.Sprintf("Moved %d, and left %d in the chosen queues at %s.", o.Moved, o.Left, source)})
	for _, x := range o.Delayers {
		state := "is delaying none."
		if x.Messages == nil {
			state = "may be delaying more, as its broker does not say. Delete it once the longest delay has passed, and drain again."
		} else if *x.Messages > 0 {
			state = fmt.Sprintf("is delaying %d more. Drain again once they are due.", *x.Messages)
		}
		rows = append(rows, []string{fmt.Sprintf("Exchange '%s' in vhost '%s' %s", x.Name, x.VHost, state)})
	}
	if !o.Settled {
		rows = append(rows, []string{"Stopped early, so these figures may be some seconds old. Run it again without --follow to finish."})
	}
	return rows
}
