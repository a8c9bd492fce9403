package cli

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/warrenmq/warren/internal/admin"
	"github.com/warrenmq/warren/internal/backup"
	"github.com/warrenmq/warren/internal/repair"
)

func newBackupCommand() *cobra.Command {
	restore := withLongTimeout(remoteCommand("restore FILE", "Check a backup, and restore it into queues that are empty or missing", cobra.ExactArgs(1), restoreBackup))
	restore.Flags().Bool("links", false, "start its shovels and federation links, which are otherwise restored stopped")
	restore.Flags().String("to-vhost", "", "restore --vhost or --queue into the vhost with this `name`")
	restore.Flags().String("to-queue", "", "restore --queue under this `name`")
	create := withLongTimeout(remoteCommand("create FILE", "Write a backup, and check it (- is standard output)", cobra.ExactArgs(1), createBackup))
	create.Flags().Bool("partial", false, "go on without the queues that are out of reach, and then exit with 2")
	for _, cmd := range []*cobra.Command{create, restore} {
		cmd.Flags().StringP("vhost", "p", "", "only the vhost with this `name`, without users and permissions")
		cmd.Flags().String("queue", "", "only the queue with this `name`, in --vhost or else /, without bindings and policies")
	}
	return menu("backup", "Copy a running broker's definitions and messages, and restore them", create, newVerifyBackupCommand(), restore)
}

// backupQuery has the scope's flags, and some more.
func backupQuery(r *remote, flags ...string) url.Values {
	query := url.Values{}
	for _, name := range append(flags, "vhost", "queue") {
		query.Set(strings.ReplaceAll(name, "-", "_"), flagText(r.Command, name))
	}
	if query.Get("queue") != "" && query.Get("vhost") == "" {
		query.Set("vhost", "/")
	}
	return query
}

// partialError says that a backup is intact, but lacks some queues.
type partialError struct{}

func (partialError) Error() string { return "the backup lacks queues that were out of reach" }
func (partialError) ExitCode() int { return 2 }

func checkWhole(s backup.Summary) error {
	if len(s.Missing) > 0 {
		return partialError{}
	}
	return nil
}

func describeBackup(verb string, s backup.Summary) string {
	line := fmt.Sprintf("%s the definitions, and %s in %s", verb, repair.Count(s.Messages, "message"), repair.Count(s.Queues, "queue"))
	if s.History > 0 {
		line += fmt.Sprintf(", with %s of history", repair.Count(s.History, "message"))
	}
	if s.Unreadable > 0 {
		line += "; left out as damaged: " + repair.Count(s.Unreadable, "message")
	}
	if len(s.Missing) > 0 {
		line += fmt.Sprintf("; left out as out of reach: %q", s.Missing)
	}
	return line
}

func createBackup(r *remote, args []string) error {
	// An interrupt must not leave the temporary file behind.
	ctx, stop := signal.NotifyContext(r.ctx, os.Interrupt, syscall.SIGTERM)
	defer stop()
	var summary backup.Summary
	download := func(file io.Writer) error {
		stream, err := r.client.Stream(ctx, admin.Request{Method: http.MethodGet, Path: []string{"backup"}, Query: backupQuery(r, "partial")}, nil, nil)
		if err != nil {
			return explainRefusal(err, nil)
		}
		summary, err = verifyBackup("backup", io.TeeReader(stream, file), -1)
		return errors.Join(err, stream.Close())
	}
	if args[0] != "-" {
		if err := replacePrivately(args[0], download); err != nil {
			return fmt.Errorf("no backup was made: %w", err)
		}
		return cmp.Or(printResult(r, summary, describeBackup("saved", summary)), checkWhole(summary))
	}
	if writesToTerminal(r.OutOrStdout()) {
		return errors.New("a backup is not text: name a file, or redirect standard output")
	} else if err := download(r.OutOrStdout()); err != nil {
		return err
	}
	r.PrintErrln(describeBackup("saved", summary))
	return checkWhole(summary)
}

func verifyBackup(label string, source io.Reader, size int64) (backup.Summary, error) {
	bar := NewProgressBar(label)
	defer bar.Clear()
	bar.Begin(size)
	return backup.Verify(io.TeeReader(source, bar))
}

// openBackup returns a size of -1 for what is not a plain file.
func openBackup(path string) (file *os.File, size int64, err error) {
	if file, err = os.Open(path); err != nil {
		return nil, 0, err
	}
	if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
		return file, info.Size(), nil
	}
	return file, -1, nil
}

func newVerifyBackupCommand() *cobra.Command {
	r := new(remote)
	r.Command = &cobra.Command{Use: "verify FILE", Short: "Check that a backup is whole, with no broker (- is standard input)", Args: cobra.ExactArgs(1)}
	r.RunE = func(cmd *cobra.Command, args []string) error {
		source, size := cmd.InOrStdin(), int64(-1)
		if args[0] != "-" {
			file, fileSize, err := openBackup(args[0])
			if err != nil {
				return err
			}
			defer func() { _ = file.Close() }() // It was only read.
			source, size = file, fileSize
		}
		summary, err := verifyBackup("verify", source, size)
		if err != nil {
			return err
		}
		return cmp.Or(printResult(r, summary, describeBackup("intact:", summary)), checkWhole(summary))
	}
	r.Flags().BoolVar(&r.json, "json", false, "print JSON")
	return r.Command
}

// restoreBackup reads the file twice, so that a damaged one changes nothing.
func restoreBackup(r *remote, args []string) error {
	const twice = "a restore reads its backup twice, and so needs a plain file"
	if args[0] == "-" {
		return errors.New(twice)
	}
	file, size, err := openBackup(args[0])
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }() // It was only read.
	if size < 0 {
		return errors.New(twice)
	} else if _, err = verifyBackup("verify", file, size); err != nil {
		return fmt.Errorf("nothing was restored: %w", err)
	}
	bar := NewProgressBar("restore")
	defer bar.Clear()
	bar.Begin(size)
	header := http.Header{"Content-Type": {"application/octet-stream"}, "Expect": {"100-continue"}}
	request := admin.Request{Method: http.MethodPost, Path: []string{"backup"}, Query: backupQuery(r, "links", "to-vhost", "to-queue")}
	answer, err := r.client.Stream(r.ctx, request, header, io.TeeReader(io.NewSectionReader(file, 0, size), bar))
	if err != nil {
		return err
	}
	var summary backup.Restored
	if err = errors.Join(json.NewDecoder(answer).Decode(&summary), answer.Close()); err != nil {
		return fmt.Errorf("reading the result of the restore: %w", err)
	}
	bar.Clear()
	line := describeBackup("restored", summary.Summary)
	if summary.StoppedLinks > 0 {
		line += "; stopped, until each is restarted: " + repair.Count(uint64(summary.StoppedLinks), "link definition")
	}
	return printResult(r, summary, line)
}
