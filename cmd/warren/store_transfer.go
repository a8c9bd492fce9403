package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/warrenmq/warren/internal/cli"
	"github.com/warrenmq/warren/internal/repair"
)

func namesFile(args []string) bool { return len(args) == 1 && args[0] != "-" }

func (t *storeTool) exportCommand() *cobra.Command {
	return t.command("export [FILE]", "Write live messages and history as JSON lines, to a new file or standard output", 1, func(cmd *cobra.Command, args []string) error {
		summary, done, err := cmd.ErrOrStderr(), repair.Transfer{}, error(nil)
		if namesFile(args) {
			summary = cmd.OutOrStdout()
			done, err = t.exportFile(args[0])
		} else {
			if cli.IsTerminal(os.Stdout) {
				t.Progress.(*cli.ProgressBar).Hidden = true // It would run through the lines.
			}
			done, err = repair.Export(t.Options, cmd.OutOrStdout())
		}
		if err != nil {
			return err
		}
		return cmp.Or(t.printTransfer(summary, "exported", done), unsoundIf(done.Lost > 0, "left out "+repair.Count(done.Lost, "damaged message")),
			unsoundIf(done.Unfetched > 0, "left out "+repair.Count(done.Unfetched, "message")+" that this replica has not fetched: export from a synchronised one"))
	})
}

// exportFile never overwrites: the file that is there may be the only other copy.
func (t *storeTool) exportFile(path string) (repair.Transfer, error) {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return repair.Transfer{}, err
	}
	done, err := repair.Export(t.Options, file)
	if err = errors.Join(err, file.Sync(), file.Close()); err != nil && done.Messages == 0 {
		err = errors.Join(err, os.Remove(path))
	}
	return done, err
}

func (t *storeTool) importCommand() *cobra.Command {
	return t.command("import [FILE]", "Append an export's messages, from a file or standard input", 1, func(cmd *cobra.Command, args []string) (err error) {
		src := os.Stdin
		if namesFile(args) {
			if src, err = os.Open(args[0]); err != nil {
				return err
			}
			defer func() { err = errors.Join(err, src.Close()) }()
		}
		done, err := t.importFrom(src)
		if err != nil && done.Messages > 0 {
			return fmt.Errorf("%w (up to %d messages were imported before that)", err, done.Messages)
		} else if err != nil {
			return err
		}
		return t.printTransfer(cmd.OutOrStdout(), "imported", done)
	})
}

// importFrom copies a pipe to a temporary file first, as an import reads its input twice.
func (t *storeTool) importFrom(src *os.File) (done repair.Transfer, err error) {
	if info, err := src.Stat(); err == nil && info.Mode().IsRegular() {
		return repair.Import(t.Options, src)
	}
	spool, err := os.CreateTemp("", "warren-import-")
	if err != nil {
		return done, err
	}
	defer func() { err = errors.Join(err, spool.Close(), os.Remove(spool.Name())) }()
	size, err := io.Copy(spool, src)
	if err != nil {
		return done, err
	}
	return repair.Import(t.Options, io.NewSectionReader(spool, 0, size))
}

func (t *storeTool) printTransfer(out io.Writer, verb string, done repair.Transfer) error {
	if t.Progress.(*cli.ProgressBar).Clear(); t.json {
		return printStoreJSON(out, done)
	}
	_, err := fmt.Fprintf(out, "%s %s of %s\n", verb, repair.Count(done.Messages, "message"), repair.Count(done.Queues, "queue"))
	return err
}
