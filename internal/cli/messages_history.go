package cli

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/warrenmq/warren/internal/admin"
	"github.com/warrenmq/warren/internal/definitions"
	"github.com/warrenmq/warren/internal/policy"
	"github.com/warrenmq/warren/internal/queue/fsm"
	"github.com/warrenmq/warren/internal/repair"
)

// moment is a flag's time, in Unix milliseconds. It is zero until it is set.
type moment int64

// dateLayouts are tried in order. Those with no zone are local time.
var dateLayouts = []string{
	time.RFC3339, "2006-01-02 15:04:05Z07:00", "2006-01-02T15:04:05", time.DateTime, "2006-01-02T15:04", "2006-01-02 15:04", time.DateOnly,
}

func parseMoment(text string, now time.Time) (int64, error) {
	// A smaller number is surely in seconds, or an age with no unit, and would choose far more than was meant.
	const earliestMillis = 100_000_000_000
	text = strings.TrimSpace(text)
	if millis, err := strconv.ParseInt(text, 10, 64); err == nil && millis >= earliestMillis {
		return millis, nil
	}
	if age, valid := policy.ParseAge(strings.Replace(text, "d", "D", 1)); valid {
		return max(now.UnixMilli()-age, 1), nil
	}
	if age, err := time.ParseDuration(text); err == nil && age > 0 {
		return max(now.Add(-age).UnixMilli(), 1), nil
	}
	for _, layout := range dateLayouts {
		if date, err := time.ParseInLocation(layout, text, now.Location()); err == nil {
			return max(date.UnixMilli(), 1), nil
		}
	}
	return 0, errors.New(`want an age such as 30m or 2D, a date such as 2026-03-01 or "2026-03-01 14:30", or Unix milliseconds`)
}

func (m *moment) Set(text string) error {
	millis, err := parseMoment(text, time.Now())
	*m = moment(millis)
	return err
}

func (m *moment) String() string { return strconv.FormatInt(int64(*m), 10) }
func (*moment) Type() string     { return "TIME" }

// period chooses messages by when they arrived, and those of a history by how they left.
type period struct {
	since, until moment
	reason       string
}

func (p *period) addFlags(cmd *cobra.Command) {
	cmd.Flags().Var(&p.since, "since", "only those that arrived then or later: an age such as 30m, a date, or Unix milliseconds")
	cmd.Flags().Var(&p.until, "until", "only those that arrived then or earlier")
	cmd.Flags().StringVar(&p.reason, "reason", "", "only those of the history that left so: "+strings.Join(fsm.EndingNames, ", "))
}

func (p *period) addTo(query url.Values) {
	if p.since != 0 {
		query.Set("since", p.since.String())
	}
	if p.until != 0 {
		query.Set("until", p.until.String())
	}
	if p.reason != "" {
		query.Set("reason", p.reason)
	}
}

func historyCommand(verb, short, past string) *cobra.Command {
	var action admin.HistoryAction
	var chosen period
	var search, target string
	cmd := messageCommand(verb+" QUEUE [ID...]", short, cobra.MinimumNArgs(1), func(q remoteQueue, ids []string) error {
		if q.Flags().Changed("search") && search == "" {
			return errors.New("the text to search for is empty")
		}
		if choosesSome := len(ids) > 0 || search != "" || chosen != (period{}); choosesSome == action.All {
			return errors.New("give either --all, or some of --since, --until, --search, --reason and the messages' IDs")
		}
		action.IDs, action.Search, action.Queue = ids, definitions.Text(search), definitions.Text(target)
		action.Since, action.Reason = int64(chosen.since), chosen.reason
		if chosen.until != 0 {
			action.Until = new(int64(chosen.until))
		}
		if action.DryRun {
			past = "would " + verb
		}
		return performOnHistory(q, action, verb, past)
	})
	chosen.addFlags(cmd)
	flags := cmd.Flags()
	flags.StringVar(&search, "search", "", "only those with this text in their body, properties or routing key")
	flags.BoolVar(&action.All, "all", false, "the whole history")
	flags.BoolVar(&action.DryRun, "dry-run", false, "only count them")
	flags.StringVar(&action.Cursor, "cursor", "", "go on from where an earlier run stopped")
	if verb == "replay" {
		flags.StringVar(&target, "to-queue", "", "the queue that they go to, if not the same one")
	}
	_ = flags.MarkHidden("delayed") // An exchange has no history.
	return cmd
}

// performOnHistory repeats an action until the broker has been through the history, or says where to go on from.
func performOnHistory(q remoteQueue, action admin.HistoryAction, verb, past string) error {
	var total messageOutcome
	summary := func() string { return past + " " + repair.Count(total.Count, "message") }
	for progress := q.newTicker(); ; progress.report(summary() + " so far") {
		step, err := askWith[admin.MessageOutcome](q.remote, q.request(http.MethodPost, "messages", verb), action)
		total.Count, total.Skipped = total.Count+uint64(step.Count), total.Skipped+uint64(step.Skipped)
		if step.Halted != "" {
			err = errors.New(Printable(step.Halted))
		}
		if from := cmp.Or(step.Next, action.Cursor); err != nil && from != "" {
			return fmt.Errorf("%s, and then: %w. To go on, add --cursor %s", summary(), err, Printable(from))
		}
		if err != nil {
			return err
		}
		if action.Cursor = step.Next; action.Cursor == "" {
			break
		}
	}
	if err := printResult(q.remote, total, summary()); err != nil || total.Skipped == 0 {
		return err
	}
	return fmt.Errorf("could not read %s", repair.Count(total.Skipped, "damaged message"))
}
