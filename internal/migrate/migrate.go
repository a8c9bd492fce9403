// Package migrate copies a running RabbitMQ's definitions to Warren, and reports what would behave differently.
//
// [Survey] only reads, from both brokers, and makes a [Plan]. [Plan.Apply] writes
// to Warren alone. Messages stay on RabbitMQ until a [Drain] moves them.
package migrate

import (
	"context"
	"fmt"
	"net/http"

	"github.com/warrenmq/warren/internal/admin"
)

// Plan is what a migration copies, and what there is to say about it.
type Plan struct {
	Report
	entries []*entry
}

// Options is what a migration copies beyond the usual.
type Options struct {
	// Links copies shovels and federation upstreams, which run as soon as Warren has them.
	Links bool
}

// Survey reads both brokers, and changes neither.
func Survey(ctx context.Context, rabbit, warren *admin.Client, options Options) (*Plan, error) {
	from, err := readSource(ctx, rabbit)
	if err != nil {
		return nil, fmt.Errorf("reading RabbitMQ at %s: %w", rabbit.Address(), err)
	}
	to, err := readTarget(ctx, warren)
	if err != nil {
		return nil, fmt.Errorf("reading Warren at %s: %w", warren.Address(), err)
	}
	p := &Plan{entries: from.entries}
	p.Source = from.overview.ProductName + " " + from.overview.Version
	p.leaveOut(unsupported)
	if !options.Links {
		p.leaveOut(startsLink)
	}
	if err = p.rehearse(); err != nil {
		return nil, err
	}
	p.compareEntries(from, to)
	p.compareBrokers(from)
	p.finish()
	return p, nil
}

func (p *Plan) finish() {
	p.Entries = map[string]int{}
	for _, e := range p.entries {
		p.Entries[e.section]++
	}
	p.sortFindings()
}

// Apply defines all of the plan on Warren, or none. It deletes nothing, and may be repeated.
func (p *Plan) Apply(ctx context.Context, warren *admin.Client) error {
	document, _ := encode(p.entries)
	if _, err := warren.Do(ctx, http.MethodPost, document, "definitions"); err != nil {
		return fmt.Errorf("importing into Warren at %s: %w", warren.Address(), err)
	}
	p.Applied = true
	return nil
}
