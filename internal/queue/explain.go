package queue

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/warrenmq/warren/index"
	"github.com/warrenmq/warren/replication"
	"github.com/warrenmq/warren/segment"
)

// Explain says in words what a record of a queue's log does.
func Explain(r *segment.Record) string {
	switch r.Kind {
	case segment.KindPublish:
		return "messages " + describeRun(index.Run{First: r.First, Next: r.First + segment.MessageID(r.Count)})
	case segment.KindChunk:
		return fmt.Sprintf("part %d of message %s", r.Count+1, r.First)
	case segment.KindMembership:
		return explainMembership(r.Payload)
	case segment.KindCommand:
		return explainCommand(r.Payload)
	}
	return ""
}

func describeRun(run index.Run) string {
	if run.Len() == 1 {
		return run.First.String()
	}
	return run.First.String() + " to " + (run.Next - 1).String()
}

func explainCommand(raw []byte) string {
	c, encoded, ok := decodeCommand(raw)
	var runs []string
	_ = index.DecodeRuns(encoded, func(run index.Run) { runs = append(runs, describeRun(run)) }) // They are checked.
	messages := strings.Join(runs, ", ")
	switch {
	case !ok:
	case c.op == opSettle:
		return "settle " + messages
	case c.op == opDoom && c.second < uint64(reasons):
		return fmt.Sprintf("dead-letter (%s) %s", Reason(c.second), messages)
	case c.op == opForwarded:
		return "end forwarding, and settle " + messages
	case c.op == opRevive:
		return "keep, as there is nowhere to dead-letter it, " + messages
	case c.op == opCopied:
		return fmt.Sprintf("log %s has a copy of %s", c.target(), messages)
	case c.op == opReturn:
		return "count a delivery of " + messages
	case c.op == opMark:
		return "delivery mark at " + segment.MessageID(c.first).String()
	case c.op == opRefuse:
		return fmt.Sprintf("refuse some of batch %d from source %x", c.second, c.first)
	case c.op == opStage && c.first != 0:
		return fmt.Sprintf("begin sorting into lane %d", c.first)
	case c.op == opStage:
		return "end sorting, and settle " + messages
	}
	return "malformed"
}

func explainMembership(raw []byte) string {
	roster, err := replication.DecodeMembership(raw)
	if err != nil {
		return "malformed"
	} else if len(roster.Members) == 0 {
		return "no longer replicated"
	}
	var members []string
	for _, m := range roster.Members {
		if m.Voter {
			members = append(members, strconv.Quote(m.Node))
		} else {
			members = append(members, strconv.Quote(m.Node)+" (no vote)")
		}
	}
	return "members " + strings.Join(members, ", ")
}
