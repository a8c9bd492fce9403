package main

import (
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode"
	"unicode/utf8"

	"github.com/warrenmq/warren/internal/admin"
)

// printable escapes what a terminal would obey or hide, and bytes that are not UTF-8.
func printable(text string) string {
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

func printRows(out io.Writer, rows [][]string) error {
	var table strings.Builder
	columns := tabwriter.NewWriter(&table, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		for i, cell := range row {
			row[i] = printable(cell)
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
	encoder := json.NewEncoder(out)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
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
	return printRows(r.OutOrStdout(), rows)
}

// printList is printEntries for the list at a route.
func printList[T any](r *remote, route, header string, row func(T) []string) error {
	entries, err := admin.Get[[]T](r.ctx, r.client, route)
	if err != nil {
		return err
	}
	return printEntries(r, entries, header, row)
}
