package admin

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/definitions"
	"github.com/warrenmq/warren/internal/queue"
	"github.com/warrenmq/warren/internal/queue/fsm"
)

// historyActionTime is about how long one request works, before it answers with a cursor.
const historyActionTime = 10 * time.Second

// HistoryAction chooses messages of a history: those that meet all that is set.
type HistoryAction struct {
	// Since and Until bound their arrival in Unix milliseconds, and are both included.
	Since  int64            `json:"since,omitempty"`
	Until  *int64           `json:"until,omitempty"`
	Search definitions.Text `json:"search,omitempty"`
	IDs    []string         `json:"ids,omitempty"`
	// Reason is how they left.
	Reason string `json:"reason,omitempty"`
	// All is needed to erase with none of those.
	All bool `json:"all,omitempty"`

	// Queue is where a replay goes, if not back to the same one.
	Queue  definitions.Text `json:"queue,omitempty"`
	DryRun bool             `json:"dry_run,omitempty"`
	Cursor string           `json:"cursor,omitempty"`
}

// UnmarshalJSON refuses an unknown key, as a mistyped one would widen the choice or make a dry run real.
func (a *HistoryAction) UnmarshalJSON(data []byte) error {
	type plain HistoryAction
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	return decoder.Decode((*plain)(a))
}

func parseEnding(name string) (fsm.Ending, error) {
	how, known := fsm.ParseEnding(name)
	if !known {
		return how, badRequest(fmt.Sprintf("reason is one of %s, not %.40q", strings.Join(fsm.EndingNames, ", "), name))
	}
	return how, nil
}

func (a *HistoryAction) check(verb broker.Verb) error {
	choosesSome := a.Since > 0 || a.Until != nil || a.Search != "" || a.IDs != nil || a.Reason != ""
	switch {
	case a.Since < 0 || a.Until != nil && *a.Until < max(a.Since, 1):
		return badRequest("since and until are Unix milliseconds, and until is not before since")
	case len(a.Search) > maxSearchBytes:
		return badRequest(fmt.Sprintf("search has at most %d bytes", maxSearchBytes))
	case a.IDs != nil && (len(a.IDs) == 0 || len(a.IDs) > maxChosenMessages):
		return badRequest(fmt.Sprintf("ids has from 1 to %d", maxChosenMessages))
	case verb == broker.Erase && (a.All == choosesSome || a.Queue != ""):
		return badRequest("Give either all, or some of ids, since, until, search and reason")
	}
	return nil
}

// query has an Until, which is at the latest when the first request began. So it never comes to what it has replayed itself.
func (a *HistoryAction) query() (query queue.Query, err error) {
	query = queue.Query{Since: a.Since, Until: time.Now().UnixMilli(), Search: []byte(a.Search)}
	if a.Until != nil {
		query.Until = min(query.Until, *a.Until)
	}
	if a.Reason != "" {
		if query.How, err = parseEnding(a.Reason); err != nil {
			return query, err
		}
	}
	if a.Cursor != "" {
		id, until, _ := strings.Cut(a.Cursor, "@")
		first, err := strconv.ParseInt(until, 10, 64)
		if err != nil || first <= 0 || id == "" || startAt(&query, id) != nil {
			return query, badRequest(fmt.Sprintf("%.60q is not a cursor that this route has given", a.Cursor))
		}
		query.Until = min(query.Until, first)
	}
	err = chooseIDs(&query, a.IDs)
	return query, err
}

func actOnHistory(verb broker.Verb) func(*call) error {
	return func(c *call) error {
		asked, err := readObject[HistoryAction](c)
		if err == nil {
			err = asked.check(verb)
		}
		if err != nil {
			return err
		}
		inspection := broker.Inspection{Action: broker.Action{Verb: verb, Queue: string(asked.Queue), DryRun: asked.DryRun}}
		if inspection.Query, err = asked.query(); err != nil {
			return err
		}
		outcome, err := repeatAction(c, inspection)
		if err != nil {
			return err
		}
		return reply(c.response, http.StatusOK, outcome)
	}
}

// repeatAction goes on from cursor to cursor for a while. A failure after the first step halts it, so that its progress is not lost.
func repeatAction(c *call, inspection broker.Inspection) (outcome MessageOutcome, err error) {
	query := &inspection.Query
	for started := time.Now(); time.Since(started) < historyActionTime && outcome.Halted == "" && c.request.Context().Err() == nil; {
		found, err := inspectMessages(c, inspection)
		if err != nil && outcome.Next == "" {
			return outcome, err
		}
		if err != nil {
			outcome.Halted = err.Error()
			break
		}
		outcome.Count, outcome.Skipped, outcome.Halted = outcome.Count+found.Done, outcome.Skipped+found.Skipped, found.Halted
		if !found.More {
			outcome.Next = ""
			break
		}
		query.From, query.HasFrom = found.Next, true
		outcome.Next = fmt.Sprintf("%s@%d", found.Next, query.Until)
	}
	return outcome, nil
}
