package cli

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/warrenmq/warren/internal/admin"
	"github.com/warrenmq/warren/internal/link"
	"github.com/warrenmq/warren/internal/migrate"
)

const migrationTerms = `Copy a running RabbitMQ's definitions, and report what would behave differently.

RABBITMQ-URL is its management API, such as http://rabbit:15672.
The flags --url, --user and --password are Warren's.

With --drain, move the messages of RabbitMQ's queues into the same queues on Warren.
A drain can be interrupted and run again. It exits with 2 if messages are left.`

type migration struct {
	user                  string
	passwordStdin, dryRun bool
	options               migrate.Options
	drain                 draining
}

func newMigrateCommand() *cobra.Command {
	var m migration
	cmd := remoteCommand("migrate RABBITMQ-URL", "Copy a running RabbitMQ's definitions, and report what would behave differently", cobra.ExactArgs(1),
		func(r *remote, args []string) error { return explainMigration(m.run(r, args[0])) })
	cmd.Long = migrationTerms
	flags := cmd.Flags()
	flags.StringVar(&m.user, "from-user", os.Getenv("WARREN_FROM_USER"), "an administrator of RabbitMQ (WARREN_FROM_USER, the URL's, or else guest)")
	flags.BoolVar(&m.passwordStdin, "from-password-stdin", false, "read their password from the next line of standard input (or WARREN_FROM_PASSWORD, the URL's, or else guest)")
	flags.BoolVar(&m.dryRun, "dry-run", false, "only report, and change nothing")
	flags.BoolVar(&m.options.Links, "links", false, "also copy shovels and federation upstreams, which start at once")
	m.drain.addFlags(cmd)
	cmd.MarkFlagsMutuallyExclusive("drain", "dry-run")
	cmd.MarkFlagsMutuallyExclusive("drain", "links")
	return cmd
}

// explainMigration keeps the argument, which may hold a password, out of the message.
func explainMigration(err error) error {
	if err == nil || errors.Is(err, unfinishedDrain{}) {
		return err
	}
	return errors.New(Printable(link.Redact(err.Error())))
}

func (m *migration) run(r *remote, address string) (err error) {
	if err = m.drain.checkFlags(r); err != nil {
		return err
	}
	password := os.Getenv("WARREN_FROM_PASSWORD")
	if m.passwordStdin {
		if password, err = r.readPassword(); err != nil {
			return err
		}
	}
	source, err := admin.NewClient(address, m.user, password)
	if err != nil {
		return err
	}
	if m.drain.wanted {
		return m.drain.run(r, source)
	}
	return m.copyDefinitions(r, source)
}

func (m *migration) copyDefinitions(r *remote, source *admin.Client) error {
	plan, err := migrate.Survey(r.ctx, source, r.client, m.options)
	if err != nil {
		return err
	}
	if !m.dryRun {
		if err = plan.Apply(r.ctx, r.client); err != nil {
			return err
		}
	}
	if r.json {
		return printIndented(r.OutOrStdout(), plan.Report)
	}
	return PrintRows(r.OutOrStdout(), migrationRows(plan.Report))
}

// examplesShown keeps a finding about thousands of queues short. JSON has them all.
const examplesShown = 5

func migrationRows(report migrate.Report) [][]string {
	var counts []string
	for _, section := range slices.Sorted(maps.Keys(report.Entries)) {
		counts = append(counts, fmt.Sprintf("%s %d", strings.ReplaceAll(section, "_", " "), report.Entries[section]))
	}
	verb := "Would copy"
	if report.Applied {
		verb = "Copied"
	}
	rows := [][]string{{fmt.Sprintf("%s from %s: %s.", verb, report.Source, strings.Join(counts, ", "))}}
	for _, finding := range report.Findings {
		rows = append(rows, nil, []string{fmt.Sprintf("%s: %s", strings.ToUpper(string(finding.Effect)), finding.Text)})
		for _, subject := range finding.Subjects[:min(len(finding.Subjects), examplesShown)] {
			rows = append(rows, []string{"  " + string(subject)})
		}
		if more := len(finding.Subjects) - examplesShown; more > 0 {
			rows = append(rows, []string{fmt.Sprintf("  and %d more, which --json lists", more)})
		}
	}
	return rows
}
