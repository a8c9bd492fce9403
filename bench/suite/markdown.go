package suite

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
)

// Markdown renders the report, with a section for each scenario.
func (r *Report) Markdown() string {
	var sections []string
	for _, s := range r.Sections {
		sections = append(sections, s.markdown())
	}
	return strings.Join(sections, "\n")
}

func (s *Section) markdown() string {
	blocks := []string{"## " + s.Title + " (`" + s.Scenario + "`)", s.Method}
	for _, t := range s.Tables {
		blocks = append(blocks, t.markdown())
	}
	settings := fmt.Sprintf("Rounds: %d. Scale: %g. Seed: %d. Platform: %s, %d cores.", s.Rounds, s.Scale, s.Seed, s.Platform, s.Cores)
	return strings.Join(slices.Concat(blocks, s.Notes, []string{settings}), "\n\n") + "\n"
}

// sharedUnit returns the unit that a caption can give for every cell, if there is one.
func (t *Table) sharedUnit() string {
	unit := t.Measurements[0].Unit
	if t.Caption == "" || isSuffix(unit) || slices.ContainsFunc(t.Measurements, func(m *Measurement) bool { return m.Unit != unit }) {
		return ""
	}
	return unit
}

func isSuffix(unit string) bool { return unit == times || unit == percent }

func (t *Table) heading() string {
	if unit := t.sharedUnit(); unit != "" {
		return t.Caption + ", " + unit
	}
	return t.Caption
}

func (t *Table) markdown() string {
	rows, columns := t.axes()
	lines := []string{tableLine(append([]string{t.heading()}, columns...)), "|---|" + strings.Repeat("---:|", len(columns))}
	for _, row := range rows {
		cells := []string{row}
		for _, column := range columns {
			cells = append(cells, t.find(row, column).cell(t.sharedUnit() == ""))
		}
		lines = append(lines, tableLine(cells))
	}
	return strings.Join(lines, "\n")
}

func tableLine(cells []string) string { return "| " + strings.Join(cells, " | ") + " |" }

// cell follows a peer's median with Warren's ratio to it, and any other with its range.
func (m *Measurement) cell(withUnit bool) string {
	if m == nil {
		return ""
	}
	text := m.figure(m.Median)
	if isSuffix(m.Unit) {
		text += m.Unit
	} else if withUnit {
		text += " " + m.Unit
	}
	switch {
	case len(m.Ratios) > 0:
		text += " (" + m.ratio() + ")"
	case len(m.Samples) > 1:
		text += " (" + m.figure(slices.Min(m.Samples)) + "–" + m.figure(slices.Max(m.Samples)) + ")"
	}
	return text
}

func (m *Measurement) ratio() string { return number(median(m.Ratios)) + times }

// figure gives a rate to three digits, as the rest is noise.
func (m *Measurement) figure(n float64) string {
	if m.Unit == perSecond && n >= 1000 {
		step := math.Pow(10, math.Floor(math.Log10(n))-2)
		n = math.Round(n/step) * step
	}
	return number(n)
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
