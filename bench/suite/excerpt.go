package suite

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"
)

const notMeasured = "Not measured."

// digest renders a part of the samples for a reader.
type digest func(*Report) string

// excerpt picks cells from a scenario. The patterns are regular expressions, so one that is empty matches all.
type excerpt struct {
	scenario, table, rows, columns string
	// label, if set, renames the rows. In it, $0 is the part of the old name that matched.
	label string
}

// cells returns copies.
func (e excerpt) cells(r *Report) (picked []*Measurement) {
	table, rows, columns := regexp.MustCompile(e.table), regexp.MustCompile(e.rows), regexp.MustCompile(e.columns)
	for _, s := range r.Sections {
		for _, t := range s.Tables {
			if s.Scenario != e.scenario || !table.MatchString(t.Caption) {
				continue
			}
			for _, m := range t.Measurements {
				if match := rows.FindStringSubmatchIndex(m.Row); match != nil && columns.MatchString(m.Column) {
					cell := *m
					cell.Row = cmp.Or(string(rows.ExpandString(nil, e.label, m.Row, match)), m.Row)
					cell.Column = brief(m.Column)
					picked = append(picked, &cell)
				}
			}
		}
	}
	return picked
}

var peerVersion = regexp.MustCompile(`^RabbitMQ [0-9.]+ `)

// brief names a peer by its kind of queue alone.
func brief(column string) string { return peerVersion.ReplaceAllString(column, "") }

// tableOf joins excerpts that have the same columns.
func tableOf(caption string, excerpts ...excerpt) digest {
	return func(r *Report) string {
		t := &Table{Caption: caption}
		for _, e := range excerpts {
			t.Measurements = append(t.Measurements, e.cells(r)...)
		}
		if len(t.Measurements) == 0 {
			return notMeasured
		}
		return t.markdown()
	}
}

// listOf gives each excerpt a line, with the medians of all its cells.
func listOf(excerpts ...excerpt) digest {
	return func(r *Report) string {
		lines := []string{"| | Measured | Scenario |", "|---|---:|---|"}
		for _, e := range excerpts {
			var figures []string
			for _, m := range e.cells(r) {
				m.Samples = nil
				figures = append(figures, m.cell(true))
			}
			lines = append(lines, tableLine([]string{e.label, cmp.Or(strings.Join(figures, "; "), notMeasured), "`" + e.scenario + "`"}))
		}
		return strings.Join(lines, "\n")
	}
}

// latencies puts every broker's median in one cell, as a column for each would be too wide.
func latencies(r *Report) string {
	captions := []string{offeredRates, medianConfirms, tailConfirms, medianDeliveries, tailDeliveries}
	lines := []string{tableLine(append([]string{"ms"}, captions...)), "|---|" + strings.Repeat("---:|", len(captions))}
	for _, offered := range (excerpt{scenario: "latency", table: offeredRates}).cells(r) {
		line := []string{offered.Row}
		for _, caption := range captions {
			var figures []string
			for _, m := range (excerpt{scenario: "latency", table: caption, rows: "^" + regexp.QuoteMeta(offered.Row) + "$"}).cells(r) {
				figures = append(figures, m.figure(m.Median))
			}
			line = append(line, strings.Join(figures, " / "))
		}
		lines = append(lines, tableLine(line))
	}
	return strings.Join(lines, "\n")
}

// losses has a line for each table in which a peer's median ratio beats Warren, whether or not a digest shows it.
func losses(r *Report) string {
	var lines []string
	for _, s := range r.Sections {
		for _, t := range s.Tables {
			_, columns := t.axes()
			for _, column := range columns {
				if rows := t.rowsLostTo(column); len(rows) > 0 {
					lines = append(lines, fmt.Sprintf("- `%s`, %s, to %s: %s.", s.Scenario, strings.ToLower(t.Caption), brief(column), strings.Join(rows, "; ")))
				}
			}
		}
	}
	return cmp.Or(strings.Join(lines, "\n"), "None.")
}

func (t *Table) rowsLostTo(column string) (rows []string) {
	for _, m := range t.Measurements {
		if m.Column == column && m.beatsWarren() {
			rows = append(rows, m.Row+" ("+m.ratio()+")")
		}
	}
	return rows
}
