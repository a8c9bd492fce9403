package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/warrenmq/warren/internal/admin"
	"github.com/warrenmq/warren/internal/definitions"
)

func newDefinitionsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "definitions", Short: "Export and import definitions in RabbitMQ's format", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(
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
	var indented bytes.Buffer
	if err = printIndented(&indented, exported); err != nil {
		return err
	}
	return replacePrivately(args[0], indented.Bytes())
}

// replacePrivately writes a file that only its owner may read, as an export has
// password hashes. An earlier export stays until the new one is whole.
func replacePrivately(path string, data []byte) error {
	if info, err := os.Lstat(path); err == nil && !info.Mode().IsRegular() {
		return os.WriteFile(path, data, 0o600) // A link, a pipe or a device must stay one.
	}
	file, err := os.CreateTemp(filepath.Dir(path), ".definitions-*")
	if err != nil {
		return fmt.Errorf("cannot write %s: %w", path, errors.Unwrap(err))
	}
	_, err = file.Write(data)
	if err = errors.Join(err, file.Sync(), file.Close()); err == nil {
		err = os.Rename(file.Name(), path)
	}
	if err != nil {
		return errors.Join(err, os.Remove(file.Name()))
	}
	return nil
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

// reportImport cannot fail the import, which may have changed the caller's own password.
func reportImport(r *remote, skipped []string) error {
	inactive, err := admin.Get[[]admin.Inactive](r.ctx, r.client, "inactive")
	if err != nil {
		r.PrintErrln("Imported, but what is inactive could not be listed:", explainRefusal(err, nil))
	}
	if r.json {
		return printIndented(r.OutOrStdout(), struct {
			Skipped  []string         `json:"skipped"`
			Inactive []admin.Inactive `json:"inactive"`
		}{skipped, inactive})
	}
	rows := inactiveRows(inactive)
	for _, text := range skipped {
		rows = append(rows, []string{"Warning", text})
	}
	return printRows(r.OutOrStdout(), rows)
}
