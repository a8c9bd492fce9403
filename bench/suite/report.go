package suite

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
)

// The units of measurements.
const (
	perSecond       = "msg/s"
	mebibytes       = "MiB"
	milliseconds    = "ms"
	microseconds    = "µs"
	times           = "×"
	percent         = "%"
	kibibytes       = "KiB"
	count           = "messages"
	elections       = "elections"
	queuesPerSecond = "queues/s"
)

// Report is all that a run of the suite measured.
type Report struct {
	Options  Options  `json:"options"`
	Platform string   `json:"platform"`
	Cores    int      `json:"cores"`
	Tables   []*Table `json:"tables"`
}

// Table is one scenario's measurements.
type Table struct {
	Scenario     string         `json:"scenario"`
	Method       string         `json:"method"`
	Measurements []*Measurement `json:"measurements"`
}

// Measurement is one cell of a table.
type Measurement struct {
	Row     string    `json:"row"`
	Column  string    `json:"column"`
	Unit    string    `json:"unit"`
	Median  float64   `json:"median"`
	Samples []float64 `json:"samples"`
}

// add adds a sample to a cell. Rows and columns appear in order of first use.
func (t *Table) add(row, column, unit string, sample float64) {
	m := t.find(row, column)
	if m == nil {
		m = &Measurement{Row: row, Column: column, Unit: unit}
		t.Measurements = append(t.Measurements, m)
	}
	m.Samples = append(m.Samples, sample)
	sorted := slices.Sorted(slices.Values(m.Samples))
	m.Median = (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

func (t *Table) addBytes(row, column string, bytes uint64) {
	t.add(row, column, mebibytes, float64(bytes)/(1<<20))
}

func (t *Table) addTime(row, column string, d time.Duration) {
	t.add(row, column, milliseconds, float64(d)/float64(time.Millisecond))
}

// addWorstTime keeps only the longest of the times that it is given.
func (t *Table) addWorstTime(row, column string, d time.Duration) {
	if m := t.find(row, column); m != nil {
		d = max(d, time.Duration(m.Median*float64(time.Millisecond)))
		m.Samples = nil
	}
	t.addTime(row, column, d)
}

func (t *Table) find(row, column string) *Measurement {
	for _, m := range t.Measurements {
		if m.Row == row && m.Column == column {
			return m
		}
	}
	return nil
}

// Markdown renders the report, with a section for each scenario.
func (r *Report) Markdown() string {
	text := fmt.Sprintf("Measured on %s with %d cores; seed %d, scale %g. A range is the lowest and highest of %d rounds, after their median.\n",
		r.Platform, r.Cores, r.Options.Seed, r.Options.Scale, r.Options.Rounds)
	for _, t := range r.Tables {
		text += fmt.Sprintf("\n## %s\n\n%s\n\n%s", t.Scenario, t.Method, t.markdown())
	}
	return text
}

func (t *Table) markdown() string {
	var rows, columns []string
	for _, m := range t.Measurements {
		if !slices.Contains(rows, m.Row) {
			rows = append(rows, m.Row)
		}
		if !slices.Contains(columns, m.Column) {
			columns = append(columns, m.Column)
		}
	}
	lines := []string{"| | " + strings.Join(columns, " | ") + " |", "|---|" + strings.Repeat("---:|", len(columns))}
	for _, row := range rows {
		cells := []string{row}
		for _, column := range columns {
			cells = append(cells, t.find(row, column).cell())
		}
		lines = append(lines, "| "+strings.Join(cells, " | ")+" |")
	}
	return strings.Join(lines, "\n") + "\n"
}

func (m *Measurement) cell() string {
	if m == nil {
		return ""
	}
	text := number(m.Median) + " " + m.Unit
	if m.Unit == times || m.Unit == percent {
		text = number(m.Median) + m.Unit
	}
	if len(m.Samples) > 1 {
		text += " (" + number(slices.Min(m.Samples)) + "–" + number(slices.Max(m.Samples)) + ")"
	}
	return text
}

func number(n float64) string {
	switch {
	case n >= 100:
		return humanize.Comma(int64(math.Round(n)))
	case n >= 10:
		return fmt.Sprintf("%.1f", n)
	}
	return fmt.Sprintf("%.2f", n)
}
