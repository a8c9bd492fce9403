package cli

import (
	"fmt"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/warrenmq/warren/internal/admin"
)

func newReadersCommand() *cobra.Command {
	return inVHost(remoteCommand("readers NAME", "List a stream's readers and stored positions, with their lag", cobra.ExactArgs(1),
		func(r *remote, args []string) error {
			stream, err := admin.Get[admin.Stream](r.ctx, r.client, "queues", r.vhost(), args[0])
			switch {
			case err != nil:
				return err
			case stream.Readers == nil:
				return fmt.Errorf("%q is not a stream, or is down", args[0])
			case r.json:
				return printIndented(r.OutOrStdout(), stream.ReaderDetails)
			}
			rows := [][]string{{"NAME", "KIND", "OFFSET", "LAG", "NODE"}}
			for _, reader := range stream.ReaderDetails {
				kind := "reading"
				if reader.Stored {
					kind = "stored"
				}
				rows = append(rows, []string{string(reader.Name), kind, strconv.FormatUint(reader.Offset, 10), strconv.FormatUint(reader.Lag, 10), reader.Node})
			}
			return PrintRows(r.OutOrStdout(), rows)
		}))
}

func newForgetReaderCommand() *cobra.Command {
	return inVHost(remoteCommand("forget-reader NAME READER", "Delete the position that a stream has stored for a reader", cobra.ExactArgs(2),
		func(r *remote, args []string) error {
			return r.delete("streams", r.vhost(), args[0], "readers", args[1])
		}))
}
