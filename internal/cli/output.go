package cli

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"regexp"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode"
	"unicode/utf8"

	"github.com/warrenmq/warren/internal/admin"
)

// Printable escapes what a terminal would obey or hide, and bytes that are not UTF-8.
func Printable(text string) string {
	var out strings.Builder
	for text != "" {
		r, size := utf8.DecodeRuneInString(text)
		if unicode.IsGraphic(r) && (r != utf8.RuneError || size > 1) {
			out.WriteRune(r)
		} else {
			out.WriteString(strings.Trim(strconv.Quote(text[:size]), `"`))
		}
		text = text[size:]
	}
	return out.String()
}

// PrintRows aligns cells in columns, and makes each of them [Printable].
func PrintRows(out io.Writer, rows [][]string) error {
	var table strings.Builder
	columns := tabwriter.NewWriter(&table, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		for i, cell := range row {
			row[i] = Printable(cell)
		}
		_, _ = fmt.Fprintln(columns, strings.Join(row, "\t")) // A Builder takes everything.
	}
	_ = columns.Flush()
	for line := range strings.Lines(table.String()) {
		if _, err := fmt.Fprintln(out, strings.TrimRight(line, " \n")); err != nil {
			return err
		}
	}
	return nil
}

func printIndented[T any](out io.Writer, value T) error {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		return err
	}
	_, err := io.WriteString(out, looseControls.ReplaceAllStringFunc(text.String(), func(control string) string {
		return fmt.Sprintf(`\u%04x`, []rune(control)[0])
	}))
	return err
}

// looseControls are those that JSON allows in a string, and that a terminal obeys.
var looseControls = regexp.MustCompile(`[\x{7f}-\x{9f}\x{202a}-\x{202e}\x{2066}-\x{2069}]`)

// printResult prints a value as JSON, or else a line about it.
func printResult[T any](r *remote, value T, line string) error {
	if r.json {
		return printIndented(r.OutOrStdout(), value)
	}
	_, err := fmt.Fprintln(r.OutOrStdout(), Printable(line))
	return err
}

// printEntries prints JSON, or a table under a header of words.
func printEntries[T any](r *remote, entries []T, header string, row func(T) []string) error {
	if r.json {
		return printIndented(r.OutOrStdout(), entries)
	}
	rows := [][]string{strings.Fields(header)}
	for _, entry := range entries {
		rows = append(rows, row(entry))
	}
	return PrintRows(r.OutOrStdout(), rows)
}

// printList is printEntries for the list at a route.
func printList[T any](r *remote, route, header string, row func(T) []string) error {
	entries, err := admin.Get[[]T](r.ctx, r.client, route)
	if err != nil {
		return err
	}
	return printEntries(r, entries, header, row)
}

func writesToTerminal(out io.Writer) bool {
	file, isFile := out.(*os.File)
	return isFile && IsTerminal(file)
}

// linesOf makes a row of each line of a text.
func linesOf(text string) (rows [][]string) {
	for line := range strings.Lines(text) {
		rows = append(rows, []string{strings.TrimSuffix(line, "\n")})
	}
	return rows
}
