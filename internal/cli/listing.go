package cli

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/warrenmq/warren/internal/admin"
)

// listing is a route that lists objects, and the columns that are shown unless others are asked for.
type listing struct {
	route, columns string
	// name is the field that --match looks at.
	name string
	// perVHost says that --vhost can narrow it.
	perVHost bool
}

type listOptions struct {
	listing
	chosen        []string
	match, sortBy string
	noHeader      bool
}

// group is a command that lists when it is given no subcommand.
func (l listing) group(use, short string, subcommands ...*cobra.Command) *cobra.Command {
	cmd := l.command(use, short)
	cmd.AddCommand(l.command("list", "List them, as with no subcommand"))
	cmd.AddCommand(subcommands...)
	return cmd
}

func (l listing) command(use, short string) *cobra.Command {
	o := &listOptions{listing: l}
	cmd := remoteCommand(use, short, cobra.NoArgs, o.list)
	flags := cmd.Flags()
	flags.StringSliceVarP(&o.chosen, "columns", "c", nil, "the table's fields, as --json names them, with commas; a dot reaches inside one")
	flags.StringVar(&o.match, "match", "", "only those whose "+l.name+" matches this regular expression")
	flags.StringVar(&o.sortBy, "sort", "", "order by this `field`: the largest number first, or text from A to Z")
	flags.BoolVar(&o.noHeader, "no-header", false, "leave out the table's first line")
	if l.perVHost {
		flags.StringP("vhost", "p", "", "only those in this virtual host")
	}
	return cmd
}

func (o *listOptions) list(r *remote, _ []string) error {
	records, err := o.fetch(r)
	if err != nil {
		return err
	}
	if o.sortBy != "" {
		field := o.column(o.sortBy).field
		warnOfAbsent(r, records, field)
		sortRecords(records, field)
	}
	if r.json {
		return printIndented(r.OutOrStdout(), records)
	}
	columns := parseColumns(o.columns)
	if len(o.chosen) > 0 {
		columns = nil
		for _, name := range o.chosen {
			columns = append(columns, o.column(name))
			warnOfAbsent(r, records, o.column(name).field)
		}
	}
	rows := tableOf(records, columns)
	if o.noHeader {
		rows = rows[1:]
	}
	return PrintRows(r.OutOrStdout(), rows)
}

// column takes a title of the default table, or a field's path.
func (l listing) column(name string) column {
	for _, c := range parseColumns(l.columns) {
		if strings.EqualFold(c.title, name) {
			return c
		}
	}
	return column{name, name}
}

// warnOfAbsent cannot be an error, as the API leaves out fields that have nothing to say.
func warnOfAbsent(r *remote, records []record, field string) {
	if len(records) > 0 && !slices.ContainsFunc(records, func(object record) bool { return object.field(field) != nil }) {
		r.PrintErrf("warning: none of them has the field %q; --json shows their fields\n", field)
	}
}

func (o *listOptions) fetch(r *remote) ([]record, error) {
	pattern, err := regexp.Compile(o.match)
	if err != nil {
		return nil, fmt.Errorf("--match: %w", err)
	}
	path := strings.Split(o.route, "/")
	if o.perVHost && r.Flags().Changed("vhost") {
		path = vhostRoute(o.route, r.vhost())
	}
	records, err := admin.Get[[]record](r.ctx, r.client, path...)
	return slices.DeleteFunc(records, func(object record) bool { return !pattern.MatchString(object.text(o.name)) }), err
}

func vhostRoute(route, vhost string) []string {
	if route == "connections" || route == "channels" {
		return []string{"vhosts", vhost, route}
	}
	return append(strings.Split(route, "/"), vhost)
}

func sortRecords(records []record, field string) {
	slices.SortStableFunc(records, func(a, b record) int {
		left, right := a.text(field), b.text(field)
		x, _ := strconv.ParseFloat(string(a.field(field)), 64) // What is not a number counts as 0.
		y, _ := strconv.ParseFloat(string(b.field(field)), 64)
		return cmp.Or(cmp.Compare(y, x), strings.Compare(left, right))
	})
}

func tableOf(records []record, columns []column) [][]string {
	rows := make([][]string, 1+len(records))
	for _, c := range columns {
		rows[0] = append(rows[0], strings.ToUpper(c.title))
		for i, object := range records {
			rows[i+1] = append(rows[i+1], cmp.Or(object.text(c.field), "-"))
		}
	}
	return rows
}

// showCommand prints every field of the object that its argument names.
func (l listing) showCommand(short string) *cobra.Command {
	inOne := l.route == "queues" || l.route == "exchanges"
	cmd := remoteCommand("show NAME", short, cobra.ExactArgs(1), func(r *remote, args []string) error {
		path := []string{l.route, args[0]}
		if inOne {
			path = []string{l.route, r.vhost(), args[0]}
		}
		object, err := admin.Get[record](r.ctx, r.client, path...)
		if err != nil {
			return err
		}
		return printRecord(r, object)
	})
	if inOne {
		inVHost(cmd)
	}
	return cmd
}
