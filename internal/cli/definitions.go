package cli

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"

	"github.com/spf13/cobra"

	"github.com/warrenmq/warren/internal/admin"
	"github.com/warrenmq/warren/internal/definitions"
)

func newDefinitionsCommand() *cobra.Command {
	cmd := menu("definitions", "Export and import definitions in RabbitMQ's format",
		remoteCommand("export [FILE]", "Write the definitions to a file, or to standard output", cobra.MaximumNArgs(1), exportDefinitions),
		remoteCommand("import FILE", "Add all the definitions in a file (- is standard input), or none", cobra.ExactArgs(1), importDefinitions))
	for _, subcommand := range cmd.Commands() {
		subcommand.Flags().StringP("vhost", "p", "", "only this virtual host's queues, exchanges, bindings, policies and parameters")
	}
	return cmd
}

func definitionsPath(r *remote) []string {
	if flag := r.Flag("vhost"); flag.Changed {
		return []string{"definitions", flag.Value.String()}
	}
	return []string{"definitions"}
}

func exportDefinitions(r *remote, args []string) error {
	exported, err := admin.Get[json.RawMessage](r.ctx, r.client, definitionsPath(r)...)
	if err != nil {
		return err
	}
	if len(args) == 0 || args[0] == "-" {
		return printIndented(r.OutOrStdout(), exported)
	}
	return replacePrivately(args[0], func(file io.Writer) error { return printIndented(file, exported) })
}

func importDefinitions(r *remote, args []string) (err error) {
	var data []byte
	if args[0] == "-" {
		data, err = io.ReadAll(io.LimitReader(r.stdin, definitions.MaxBytes+1))
	} else {
		data, err = definitions.ReadFile(args[0])
	}
	if err != nil {
		return err
	}
	if len(data) > definitions.MaxBytes {
		return fmt.Errorf("definitions may take at most %d MiB", definitions.MaxBytes>>20)
	}
	if _, err = r.client.Do(r.ctx, http.MethodPost, data, definitionsPath(r)...); err != nil {
		return err
	}
	return reportImport(r, definitions.Skipped(data, r.Flag("vhost").Value.String()))
}

func reportImport(r *remote, skipped []string) error {
	if r.json {
		return printIndented(r.OutOrStdout(), map[string][]string{"skipped": skipped})
	}
	var rows [][]string
	for _, text := range skipped {
		rows = append(rows, []string{"Warning", text})
	}
	return PrintRows(r.OutOrStdout(), rows)
}
