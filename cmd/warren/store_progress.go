package main

import (
	"os"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"
)

// progressBar implements repair.Progress. It draws only on a terminal.
type progressBar struct {
	label  string
	hidden bool
	bar    *progressbar.ProgressBar
}

func isTerminal(file *os.File) bool { return term.IsTerminal(int(file.Fd())) }

func newProgressBar(label string) *progressBar {
	return &progressBar{label: label, hidden: !isTerminal(os.Stderr)}
}

func (p *progressBar) Begin(total int64) {
	if p.clear(); total > 0 && !p.hidden {
		p.bar = progressbar.NewOptions64(total, progressbar.OptionSetDescription(p.label), progressbar.OptionSetWriter(os.Stderr),
			progressbar.OptionShowBytes(true), progressbar.OptionUseIECUnits(true), progressbar.OptionClearOnFinish(),
			progressbar.OptionThrottle(100*time.Millisecond))
	}
}

func (p *progressBar) Advance(bytes int64) {
	if p.bar != nil {
		_ = p.bar.Add64(bytes) // The total is an estimate, and passing it is the only error.
	}
}

func (p *progressBar) clear() {
	if p.bar != nil {
		_ = p.bar.Finish() // A bar that cannot be drawn does not fail the work.
		p.bar = nil
	}
}
