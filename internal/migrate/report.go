package migrate

import (
	"cmp"
	"slices"

	"github.com/warrenmq/warren/internal/definitions"
)

// Report is what an operator needs to know before clients move.
type Report struct {
	// Source is the product and its version.
	Source  string `json:"source"`
	Applied bool   `json:"applied"`
	// Entries counts what is copied, by section of the definitions.
	Entries  map[string]int `json:"entries"`
	Findings []Finding      `json:"findings"`
	Backlog  []Backlog      `json:"backlog"`
}

// Effect is how much a finding matters.
type Effect string

// The effects, the gravest first.
const (
	LeftOut   Effect = "left out"
	Inactive  Effect = "inactive"
	Different Effect = "different"
)

// Finding is one difference, with all that it applies to.
type Finding struct {
	Effect   Effect             `json:"effect"`
	Text     string             `json:"text"`
	Subjects []definitions.Text `json:"subjects"`
}

// Backlog is a queue whose messages are still on RabbitMQ.
type Backlog struct {
	VHost    definitions.Text `json:"vhost"`
	Name     definitions.Text `json:"name"`
	Messages uint64           `json:"messages"`
}

func (r *Report) note(effect Effect, text, subject string) {
	at := slices.IndexFunc(r.Findings, func(f Finding) bool { return f.Text == text })
	if at < 0 {
		at, r.Findings = len(r.Findings), append(r.Findings, Finding{Effect: effect, Text: text})
	}
	r.Findings[at].Subjects = append(r.Findings[at].Subjects, definitions.Text(subject))
}

func (r *Report) sortFindings() {
	order := []Effect{LeftOut, Inactive, Different}
	slices.SortStableFunc(r.Findings, func(a, b Finding) int {
		return cmp.Compare(slices.Index(order, a.Effect), slices.Index(order, b.Effect))
	})
	// JSON gets empty lists, not nulls.
	r.Findings, r.Backlog = append([]Finding{}, r.Findings...), append([]Backlog{}, r.Backlog...)
}
