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
	c, name, err := decodeCommand(raw, &ids)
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
	case opForget:
		if c.second != 0 {
			return "erase " + messages
		}
		return "forget " + messages
	case opPostpone:
		if c.first == 0 {
			return "end the back-off of " + messages
		}
		return fmt.Sprintf("back off until %d, %s", c.first, messages)
	case opReplace:
		return "have the next messages replace " + messages
	case opCancel:
		return "no messages follow the last keys or replacement"
	case opSegmentSize:
		return fmt.Sprintf("a stream, with segments of %d bytes", c.first)
	case opSkip:
		return fmt.Sprintf("go on at offset %d", c.first)
	case opPosition:
		if c.second != 0 {
			return fmt.Sprintf("reader %q goes on at offset %d", name, c.first)
		}
		return fmt.Sprintf("forget reader %q", name)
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
	if how, _ := c.departure(); how != NotKept {
		return fmt.Sprintf("settle, and keep as %s, %s", how, messages)
	}
	return "settle " + messages
}
