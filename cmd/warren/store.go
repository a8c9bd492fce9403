package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/warrenmq/warren/internal/cli"
	"github.com/warrenmq/warren/internal/config"
	"github.com/warrenmq/warren/internal/repair"
)

// The exit codes of warren store, besides 0 for a sound store.
const (
	exitUnsound = 1
	exitFailed  = 2
)

type storeError struct {
	error
	code int
}

func (e storeError) ExitCode() int { return e.code }

func (e storeError) Unwrap() error { return e.error }

// storeTool is what the subcommands share.
type storeTool struct {
	repair.Options
	json bool
}

func newStoreCommand() *cobra.Command {
	t := new(storeTool)
	cmd := &cobra.Command{
		Use:   "store",
		Short: "Check, repair, look into or copy a stopped node's data directory",
		Long: `Check, repair, look into or copy a stopped node's data directory.

Exit codes: 0 all is sound; 1 something is not, or messages were lost;
2 the command could not do its work.`,
	}
	flags := cmd.PersistentFlags()
	flags.StringVar(&t.Dir, "data-dir", cmp.Or(config.DataDirVariable(), "warren-data"), "the data directory (WARREN_DATA_DIR)")
	flags.StringVar(&t.Queue, "queue", "", "only the queue with this name, or in this directory under queues/")
	flags.StringVar(&t.VHost, "vhost", "", "only this virtual host")
	flags.BoolVar(&t.json, "json", false, "print JSON")
	cmd.SetFlagErrorFunc(func(_ *cobra.Command, err error) error { return storeError{err, exitFailed} })
	cmd.AddCommand(t.verifyCommand(), t.rebuildCommand(), t.repairCommand(), t.inspectCommand(), t.exportCommand(), t.importCommand(), t.addAdminCommand())
	cmd.Args = cobra.ArbitraryArgs
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if len(args) > 0 {
			return storeError{fmt.Errorf("unknown command %q: see warren store --help", args[0]), exitFailed}
		}
		return cmd.Help()
	}
	return cmd
}

// command gives a subcommand its progress bar and its exit codes.
func (t *storeTool) command(use, short string, maxArgs int, run func(cmd *cobra.Command, args []string) error) *cobra.Command {
	return &cobra.Command{Use: use, Short: short, RunE: func(cmd *cobra.Command, args []string) error {
		bar := cli.NewProgressBar(cmd.Name())
		defer bar.Clear()
		t.Progress = bar
		if len(args) > maxArgs {
			return storeError{fmt.Errorf("unexpected argument %q: the data directory goes after --data-dir", args[maxArgs]), exitFailed}
		}
		err := run(cmd, args)
		if _, coded := errors.AsType[storeError](err); err != nil && !coded {
			return storeError{err, exitFailed}
		}
		return err
	}}
}

func printStoreJSON[T any](out io.Writer, value T) error {
	encoder := json.NewEncoder(out)
	encoder.SetIndent("", "  ")
	return encoder.Encode(value)
}

func (t *storeTool) verifyCommand() *cobra.Command {
	return t.command("verify", "Check every checksum and index, and write nothing", 0, func(cmd *cobra.Command, _ []string) error {
		report, err := repair.Verify(t.Options)
		return t.report(cmd, report, err, verdictOn(report, "the store is not sound: warren store repair mends it"))
	})
}

func (t *storeTool) rebuildCommand() *cobra.Command {
	return t.command("rebuild-index", "Write every index again from the segments alone", 0, func(cmd *cobra.Command, _ []string) error {
		report, err := repair.RebuildIndex(t.Options)
		return t.report(cmd, report, err, verdictOn(report, "the indexes are rebuilt, but the store needs warren store repair"))
	})
}

func (t *storeTool) repairCommand() *cobra.Command {
	var dryRun bool
	cmd := t.command("repair", "Keep all that is intact, and quarantine what is not", 0, func(cmd *cobra.Command, _ []string) error {
		report, err := repair.Repair(t.Options, dryRun)
		healing, elsewhere := report.Healing()
		lost := report.Lost - elsewhere
		verdict := cmp.Or(
			unsoundIf(lost > 0, "the store is repaired, with "+repair.Count(lost, "message")+" lost"),
			unsoundIf(healing > 0, replicaAdvice))
		if err == nil && !dryRun && report.LosesChanges() {
			defer cmd.PrintErrln(lostChangesAdvice)
		}
		if dryRun {
			verdict = unsoundIf(!report.Sound(), "the store is not sound, and nothing was changed")
		}
		return t.report(cmd, report, err, verdict)
	})
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "say what would be done, and change nothing")
	return cmd
}

func (t *storeTool) addAdminCommand() *cobra.Command {
	return t.command("add-admin NAME", "Add an administrator, and print its new password", 1, func(cmd *cobra.Command, args []string) error {
		if len(args) == 0 {
			return errors.New("name the user: warren store add-admin NAME")
		}
		password, err := repair.AddAdministrator(t.Options, args[0])
		if err != nil {
			return err
		}
		_, err = fmt.Fprintln(cmd.OutOrStdout(), password)
		return err
	})
}

const lostChangesAdvice = "Changes to the metadata are lost. On a node of its own, a deleted user or an old password " +
	"may be back and a binding may be missing: compare its definitions with yours before clients connect. warren store add-admin gives you a login."

const replicaAdvice = "a replica is damaged, and heals from its peers: start the node. If most of a queue's copies are lost for good, see warren queues recover and warren cluster recover"

// verdictOn gives advice for an unsound store, unless only replicas are damaged.
func verdictOn(report repair.Report, advice string) error {
	if healing, _ := report.Healing(); healing == len(report.Findings) {
		advice = replicaAdvice
	}
	return unsoundIf(!report.Sound(), advice)
}

func unsoundIf(unsound bool, text string) error {
	if unsound {
		return storeError{errors.New(text), exitUnsound}
	}
	return nil
}

// report prints what was found, even if the work then failed.
func (t *storeTool) report(cmd *cobra.Command, report repair.Report, failure, verdict error) error {
	t.Progress.(*cli.ProgressBar).Clear()
	if failure != nil && report.Segments == 0 && report.Sound() {
		return failure
	}
	if t.json {
		return cmp.Or(failure, printStoreJSON(cmd.OutOrStdout(), struct {
			Sound bool `json:"sound"`
			repair.Report
		}{report.Sound() && failure == nil, report}), verdict)
	}
	var text strings.Builder
	for _, replica := range report.Replicas {
		text.WriteString(replica.String() + "\n")
	}
	for _, finding := range report.Findings {
		text.WriteString(finding.String() + "\n")
	}
	for _, cut := range report.Cuts {
		text.WriteString(cut.String() + "\n")
	}
	outcome := "all sound"
	if failure != nil {
		outcome = "not finished"
	} else if !report.Sound() {
		_, elsewhere := report.Healing()
		outcome = repair.Count(len(report.Findings), "finding") + ", " + repair.Count(report.Lost-elsewhere, "message") + " lost"
		if elsewhere > 0 {
			outcome += fmt.Sprintf(", %d to fetch again from peers", elsewhere)
		}
	}
	_, err := fmt.Fprintf(cmd.OutOrStdout(), "%s%s: %s\n", text.String(), report.Totals(), outcome)
	return cmp.Or(failure, err, verdict)
}
