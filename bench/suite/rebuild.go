package suite

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/warrenmq/warren/bench/internal/process"
)

const (
	rebuildBodyBytes  = 1024
	rebuildMessages   = 10 << 20
	rebuildMemoryPoll = 20 * time.Millisecond
)

func rebuildScenario(ctx context.Context, s *session) error {
	messages := s.scaled(rebuildMessages)
	s.section.Method = fmt.Sprintf("One queue is filled with %s messages of 1 KiB, not compressed, and the node is stopped. "+
		"Each round reads the segments with `cat` to the null device, deletes every .idx, and runs `warren store rebuild-index`. "+
		"Before each command the files are evicted from the page cache (cold) or read once (warm). The kernel's record of peak memory is read every %s.",
		number(float64(messages)), rebuildMemoryPoll)
	return s.testbed.withServer(ctx, []string{"--compress-after", "24h"}, func(srv *server) error {
		s.announce("fill")
		if _, err := newQueue(srv, "rebuild", s.config(rebuildBodyBytes)).fill(ctx, messages); err != nil {
			return err
		}
		if err := srv.stop(); err != nil {
			return err
		}
		for _, cold := range []bool{true, false} {
			for round := range s.Rounds {
				s.announce(fmt.Sprintf("round %d of %d, cold: %t", round+1, s.Rounds, cold))
				if err := compareRebuild(ctx, s, srv.dataDir(), messages, cold); err != nil {
					return err
				}
			}
		}
		return nil
	})
}

func compareRebuild(ctx context.Context, s *session, dir string, messages uint64, cold bool) error {
	segments, err := filepath.Glob(filepath.Join(dir, "queues", "*", "*.seg"))
	if err != nil {
		return err
	}
	column, prepare := "Warm page cache", func() error { return exec.CommandContext(ctx, "cat", segments...).Run() }
	if cold {
		column, prepare = "Cold page cache", func() error { return dropPageCache(dir) }
	}
	read, _, err := timeCommand(prepare, exec.CommandContext(ctx, "cat", segments...))
	if err != nil {
		return err
	}
	if _, err = deleteIndexes(dir); err != nil {
		return err
	}
	var output bytes.Buffer
	cmd := exec.CommandContext(ctx, s.Executable, "store", "rebuild-index", "--json", "--data-dir", dir)
	cmd.Stdout = &output
	rebuilt, peakBytes, err := timeCommand(prepare, cmd)
	var report struct{ Bytes, Messages uint64 }
	if err != nil || json.Unmarshal(output.Bytes(), &report) != nil || report.Messages != messages {
		return errors.Join(err, fmt.Errorf("rebuild-index did not find %d messages: %s", messages, &output))
	}
	s.table.addBytes("Segments", column, report.Bytes)
	s.table.addTime("cat", column, read)
	s.table.addTime("rebuild-index", column, rebuilt)
	s.table.add("rebuild-index against cat", column, times, float64(rebuilt)/float64(read))
	if peakBytes > 0 {
		s.table.addBytes("Peak resident memory", column, peakBytes)
	}
	return nil
}

// timeCommand returns a peak of zero on a platform where it cannot be read.
func timeCommand(prepare func() error, cmd *exec.Cmd) (took time.Duration, peakBytes uint64, err error) {
	if err = prepare(); err != nil {
		return 0, 0, err
	}
	start, exited := time.Now(), make(chan error)
	if err = cmd.Start(); err != nil {
		return 0, 0, err
	}
	go func() { exited <- cmd.Wait() }()
	for {
		select {
		case err = <-exited:
			return time.Since(start), peakBytes, err
		case <-time.After(rebuildMemoryPoll):
			if usage, err := process.Read(cmd.Process.Pid); err == nil {
				peakBytes = max(peakBytes, usage.PeakResidentBytes)
			}
		}
	}
}
