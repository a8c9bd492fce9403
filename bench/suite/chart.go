package suite

import (
	"fmt"
	"html"
	"slices"
	"strings"
)

// A chart's measures, in pixels.
const (
	chartWidth  = 760
	chartMargin = 16
	barsLeft    = 230
	longestBar  = 440
	barHeight   = 13
	lineHeight  = 16
	groupHeader = 26
)

// chartStyle brings its own background, as a page's theme need not be the system's.
const chartStyle = `<style>
text{font:12px system-ui,sans-serif;fill:#1f2328}.strong{font-weight:600}.name{text-anchor:end}
.paper{fill:#fff}.own{fill:#1f6feb}.other{fill:#9aa4af}.range{stroke:#1f2328}
@media (prefers-color-scheme:dark){text{fill:#e6edf3}.paper{fill:#0d1117}.own{fill:#4493f8}.other{fill:#656c76}.range{stroke:#e6edf3}}
</style>`

// svg draws a group of bars for each row. Rows differ by orders of magnitude, so each has its own scale.
func (t *Table) svg() string {
	rows, columns := t.axes()
	y := chartMargin + barHeight
	shapes := []string{fmt.Sprintf(`<text x="%d" y="%d"><tspan class="strong">%s.</tspan> Bars are medians and lines are ranges. Each group has its own scale, from zero.</text>`,
		chartMargin, y, html.EscapeString(t.heading()))}
	for _, row := range rows {
		y += groupHeader
		shapes = append(shapes, fmt.Sprintf(`<text class="strong" x="%d" y="%d">%s</text>`, chartMargin, y, html.EscapeString(row)))
		for _, column := range columns {
			if m := t.find(row, column); m != nil {
				y += lineHeight
				shapes = append(shapes, m.bar(y, t.highest(row)))
			}
		}
	}
	return fmt.Sprintf(`<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" viewBox="0 0 %[1]d %[2]d" role="img">
<title>%s</title>
%s
<rect class="paper" width="100%%" height="100%%" rx="6"/>
%s
</svg>
`, chartWidth, y+chartMargin, html.EscapeString(t.heading()), chartStyle, strings.Join(shapes, "\n"))
}

func (t *Table) highest(row string) (highest float64) {
	for _, m := range t.Measurements {
		if m.Row == row {
			highest = max(highest, slices.Max(m.Samples))
		}
	}
	return highest
}

// bar draws a measurement on the text line whose baseline is y.
func (m *Measurement) bar(y int, fullScale float64) string {
	const gap, descent = 6, 2
	x := func(value float64) int {
		if fullScale <= 0 {
			return barsLeft
		}
		return barsLeft + max(int(longestBar*value/fullScale), 1)
	}
	class, top := "other", y+descent-barHeight
	if strings.HasPrefix(m.Column, ownColumn) {
		class = "own"
	}
	low, high := x(slices.Min(m.Samples)), x(slices.Max(m.Samples))
	return fmt.Sprintf(`<text class="name" x="%d" y="%d">%s</text>`, barsLeft-gap, y, html.EscapeString(m.Column)) +
		fmt.Sprintf(`<rect class="%s" x="%d" y="%d" width="%d" height="%d"/>`, class, barsLeft, top, x(m.Median)-barsLeft, barHeight) +
		fmt.Sprintf(`<path class="range" d="M%d %d.5H%d"/>`, low, top+barHeight/2, high) +
		fmt.Sprintf(`<text x="%d" y="%d">%s</text>`, high+gap, y, m.figure(m.Median))
}
