package fsm

import (
	"fmt"
	"strings"

	"github.com/warrenmq/warren/index"
	"github.com/warrenmq/warren/segment"
)

// Explain says in words what a command does.
func Explain(raw []byte) string {
	var ids index.Set
	c, err := decodeCommand(raw, &ids)
	if err != nil {
		return err.Error()
	}
	var runs []string
	for run := range ids.Runs() {
		runs = append(runs, run.String())
	}
	messages := strings.Join(runs, ", ")
	switch c.op {
	case opDoom:
		return fmt.Sprintf("dead-letter (%s) %s", Reason(c.second), messages)
	case opForwarded:
		return "end forwarding, and settle " + messages
	case opRevive:
		return "keep, as there is nowhere to dead-letter it, " + messages
	case opCopied:
		return fmt.Sprintf("log %s has a copy of %s", c.target(), messages)
	case opReturn:
		return "count a delivery of " + messages
	case opMark:
		return "delivery mark at " + segment.MessageID(c.first).String()
	case opRefuse:
		return fmt.Sprintf("refuse some of batch %d from source %x", c.second, c.first)
	case opStage:
		if c.first != 0 {
			return fmt.Sprintf("begin sorting into lane %d", c.first)
		}
		return "end sorting, and settle " + messages
	}
	return "settle " + messages
}
