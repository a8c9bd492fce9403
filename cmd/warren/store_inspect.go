package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/warrenmq/warren/internal/cli"
	"github.com/warrenmq/warren/internal/repair"
)

func (t *storeTool) inspectCommand() *cobra.Command {
	var number uint64
	var offset int64
	cmd := t.command("inspect", "Show queues, a queue's segments, a segment's records, or one record", 0, func(cmd *cobra.Command, _ []string) error {
		switch {
		case cmd.Flags().Changed("segment"):
			return t.inspectRecords(cmd.OutOrStdout(), number, offset)
		case offset >= 0:
			return errors.New("--offset needs --segment")
		}
		return t.inspectQueues(cmd.OutOrStdout())
	})
	cmd.Flags().Uint64Var(&number, "segment", 0, "list the records of this segment of --queue")
	cmd.Flags().Int64Var(&offset, "offset", -1, "show the record at this offset of --segment, with its messages")
	return cmd
}

func (t *storeTool) inspectQueues(out io.Writer) error {
	queues, err := repair.Inspect(t.Options)
	if t.Progress.(*cli.ProgressBar).Clear(); err != nil && len(queues) == 0 {
		return err
	}
	unsound := false
	var rows strings.Builder
	rows.WriteString("VHOST\tQUEUE\tMESSAGES\tLIVE\tDEAD\tSEGMENTS\tDIRECTORY\tNOTES\n")
	for _, q := range queues {
		damaged := q.Lost > 0
		for _, s := range q.Segments {
			damaged = damaged || s.Damaged
		}
		unsound = unsound || damaged || !q.Declared
		fmt.Fprintf(&rows, "%q\t%q\t%s\t%d\t%s\t%s\n", q.VHost, q.Queue, usageColumns(q.Usage), len(q.Segments), q.Directory,
			noteIf(damaged, "damaged")+noteIf(!q.Declared, "undeclared")+noteIf(!q.Sealed, "unsealed")+noteIf(q.Delayed, "delayed")+replicationNote(q))
	}
	if t.Queue != "" {
		rows.WriteString("\nSEGMENT\tMESSAGES\tLIVE\tDEAD\tFILE\tNOTES\n")
		for _, q := range queues {
			for _, s := range q.Segments {
				fmt.Fprintf(&rows, "%d\t%s\t%s\t%s\n", s.Number, usageColumns(s.Usage), s.File, noteIf(s.Damaged, "damaged")+noteIf(s.Compressed, "compressed")+noteIf(s.Fetched, "fetched"))
			}
		}
	}
	if t.json {
		err = errors.Join(err, printStoreJSON(out, queues))
	} else {
		table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
		_, writeErr := io.WriteString(table, rows.String())
		err = errors.Join(err, writeErr, table.Flush())
	}
	if err != nil {
		return err
	}
	return unsoundIf(unsound, "the store is not sound: warren store verify has the details")
}

func usageColumns(u repair.Usage) string {
	return fmt.Sprintf("%d\t%s\t%s", u.Messages, humanize.IBytes(uint64(u.LiveBytes)), humanize.IBytes(uint64(u.DeadBytes)))
}

func replicationNote(q repair.QueueInfo) string {
	if q.Replication == nil {
		return ""
	}
	return q.Replication.String()
}

func noteIf(condition bool, note string) string {
	if condition {
		return note + " "
	}
	return ""
}

// inspectRecords prints as it reads, as a segment may have very many records.
func (t *storeTool) inspectRecords(out io.Writer, number uint64, offset int64) error {
	const columns, shownBodyBytes = "%-10v %-7v %-10v %-10v %-5v %-10v %v\n", 200
	damaged, heading := false, fmt.Sprintf(columns, "OFFSET", "BYTES", "KIND", "INDEX", "TERM", "SYNCED", "DETAIL")
	err := repair.Records(t.Options, number, offset, func(r repair.RecordInfo) error {
		if damaged = damaged || r.Kind == "gap"; t.json {
			return json.NewEncoder(out).Encode(r)
		}
		var text strings.Builder
		fmt.Fprintf(&text, "%s"+columns, heading, r.Offset, r.Bytes, r.Kind, r.Index, r.Term, r.Synced, r.Detail)
		for _, m := range r.Messages {
			fmt.Fprintf(&text, "  %s %sexchange %q, key %q, %d bytes: %q\n",
				m.ID, noteIf(!m.Live, "(settled)"), m.Exchange, m.RoutingKey, len(m.Body), m.Body[:min(len(m.Body), shownBodyBytes)])
		}
		heading = ""
		_, err := io.WriteString(out, text.String())
		return err
	})
	if err != nil {
		return err
	}
	return unsoundIf(damaged, "the segment is damaged")
}
