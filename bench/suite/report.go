package suite

import (
	"slices"
	"time"
)

// The units of measurements.
const (
	perSecond          = "msg/s"
	mebibytes          = "MiB"
	mebibytesPerSecond = "MiB/s"
	seconds            = "s"
	milliseconds       = "ms"
	microseconds       = "µs"
	times              = "×"
	percent            = "%"
	kibibytes          = "KiB"
	count              = "messages"
	elections          = "elections"
	segments           = "segments"
	queuesPerSecond    = "queues/s"
)

// Report is all that a run of the suite measured.
type Report struct {
	Sections []*Section `json:"sections"`
}

// Section is what one scenario measured, and how.
type Section struct {
	Scenario string   `json:"scenario"`
	Title    string   `json:"title"`
	Method   string   `json:"method"`
	Platform string   `json:"platform"`
	Cores    int      `json:"cores"`
	Seed     uint64   `json:"seed"`
	Scale    float64  `json:"scale"`
	Rounds   int      `json:"rounds"`
	Tables   []*Table `json:"tables"`
	Notes    []string `json:"notes,omitempty"` // What could not be measured, and why.
}

// Table is measurements by row and column.
type Table struct {
	Caption      string         `json:"caption,omitempty"`
	Measurements []*Measurement `json:"measurements"`
}

// table returns the table with a caption. Tables appear in order of first use.
func (s *Section) table(caption string) *Table {
	i := slices.IndexFunc(s.Tables, func(t *Table) bool { return t.Caption == caption })
	if i < 0 {
		i, s.Tables = len(s.Tables), append(s.Tables, &Table{Caption: caption})
	}
	return s.Tables[i]
}

// Measurement is one cell of a table.
type Measurement struct {
	Row     string    `json:"row"`
	Column  string    `json:"column"`
	Unit    string    `json:"unit"`
	Median  float64   `json:"median"`
	Samples []float64 `json:"samples"`
	// Ratios, in a peer's cell, has Warren's figure against it in each round. Above one, Warren is the better.
	Ratios []float64 `json:"ratios,omitempty"`
}

// add adds a sample to a cell. Rows and columns appear in order of first use.
func (t *Table) add(row, column, unit string, sample float64) {
	m := t.find(row, column)
	if m == nil {
		m = &Measurement{Row: row, Column: column, Unit: unit}
		t.Measurements = append(t.Measurements, m)
	}
	m.Samples = append(m.Samples, sample)
	m.Median = median(m.Samples)
}

func median(samples []float64) float64 {
	sorted := slices.Sorted(slices.Values(samples))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

func (m *Measurement) beatsWarren() bool { return len(m.Ratios) > 0 && median(m.Ratios) < 1 }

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

// axes returns the rows and the columns.
func (t *Table) axes() (rows, columns []string) {
	for _, m := range t.Measurements {
		if !slices.Contains(rows, m.Row) {
			rows = append(rows, m.Row)
		}
		if !slices.Contains(columns, m.Column) {
			columns = append(columns, m.Column)
		}
	}
	return rows, columns
}

func (t *Table) addMicros(row, column string, d time.Duration) {
	t.add(row, column, microseconds, float64(d)/float64(time.Microsecond))
}
