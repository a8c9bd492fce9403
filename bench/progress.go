package bench

import (
	"fmt"
	"io"
	"os"
	"time"

	"github.com/dustin/go-humanize"
)

const (
	progressInterval = time.Second
	eraseLine        = "\r\x1b[K"
)

// progress shows a run's current rates: on a terminal in one line that it
// rewrites, and otherwise in a line each time. A failure to show them is ignored.
type progress struct {
	out      io.Writer
	terminal bool
	shown    snapshot
}

func newProgress(out io.Writer) *progress {
	p := &progress{out: out}
	if file, ok := out.(*os.File); ok {
		info, err := file.Stat()
		p.terminal = err == nil && info.Mode()&os.ModeCharDevice != 0
	}
	return p
}

func (p *progress) update(now snapshot) {
	if p.out == nil || now.at/progressInterval == p.shown.at/progressInterval {
		return
	}
	if p.terminal {
		_, _ = fmt.Fprint(p.out, eraseLine, p.line(now))
	} else {
		_, _ = fmt.Fprintln(p.out, p.line(now))
	}
	p.shown = now
}

func (p *progress) line(now snapshot) string {
	interval := now.at - p.shown.at
	line := fmt.Sprintf("%3.0fs  in %9s/s  out %9s/s  total %s", now.at.Seconds(),
		whole(perSecond(now.published-p.shown.published, interval)),
		whole(perSecond(now.consumed-p.shown.consumed, interval)),
		whole(float64(max(now.published, now.consumed))))
	if now.blocked {
		return line + "  blocked: " + now.blockedBy
	}
	if now.broker != nil {
		line += "  broker " + humanize.IBytes(now.broker.ResidentBytes)
	}
	return line
}

func (p *progress) clear() {
	if p.terminal && p.shown.at > 0 {
		_, _ = fmt.Fprint(p.out, eraseLine)
	}
}
