package cli

import (
	"fmt"
	"io"
	"os"
	"sync/atomic"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"
)

// ProgressBar implements repair.Progress. It draws only on a terminal.
type ProgressBar struct {
	label string
	// Hidden keeps it from being drawn.
	Hidden bool
	// bar may be cleared while an upload that was refused is still advancing it.
	bar atomic.Pointer[progressbar.ProgressBar]
}

// IsTerminal reports whether a person is likely to be reading the file.
func IsTerminal(file *os.File) bool { return term.IsTerminal(int(file.Fd())) }

// NewProgressBar returns a bar that is not drawn until it begins.
func NewProgressBar(label string) *ProgressBar {
	return &ProgressBar{label: label, Hidden: !IsTerminal(os.Stderr)}
}

// Begin starts a bar of so many bytes, or with -1 a counter of bytes.
func (p *ProgressBar) Begin(total int64) {
	if p.Clear(); total != 0 && !p.Hidden {
		p.bar.Store(progressbar.NewOptions64(total, progressbar.OptionSetDescription(p.label), progressbar.OptionSetWriter(os.Stderr),
			progressbar.OptionShowBytes(true), progressbar.OptionUseIECUnits(true), progressbar.OptionClearOnFinish(),
			progressbar.OptionThrottle(100*time.Millisecond)))
	}
}

// Advance counts bytes as done.
func (p *ProgressBar) Advance(bytes int64) {
	if bar := p.bar.Load(); bar != nil {
		_ = bar.Add64(bytes) // The total is an estimate, and passing it is the only error.
	}
}

// Clear takes the bar off the screen.
func (p *ProgressBar) Clear() {
	if bar := p.bar.Swap(nil); bar != nil {
		_ = bar.Finish() // A bar that cannot be drawn does not fail the work.
	}
}

// Write counts the bytes as done.
func (p *ProgressBar) Write(data []byte) (int, error) {
	p.Advance(int64(len(data)))
	return len(data), nil
}

const reportInterval = time.Second

// ticker reports on work of unknown length, a line a second. Quick work gets none.
type ticker struct {
	out        io.Writer
	reportedAt time.Time
}

func (r *remote) newTicker() *ticker { return &ticker{r.ErrOrStderr(), time.Now()} }

func (t *ticker) report(line string) {
	if time.Since(t.reportedAt) >= reportInterval {
		t.reportedAt = time.Now()
		_, _ = fmt.Fprintln(t.out, line) // Progress that cannot be shown does not fail the work.
	}
}
