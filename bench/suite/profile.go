package suite

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"golang.org/x/sync/errgroup"
)

var notInFileNames = regexp.MustCompile(`[^0-9A-Za-z]+`)

// profiled takes a CPU profile of each of Warren's nodes over the whole seconds of
// a run, if profiles are wanted. A later round replaces an earlier one's files.
func (s *session) profiled(ctx context.Context, c *contestant, row string, run func() error) error {
	var profiles errgroup.Group
	for i := 0; i < len(c.servers) && s.ProfileDir != ""; i++ {
		name := fmt.Sprint(s.section.Scenario, " ", row, strings.TrimPrefix(c.column, ownColumn), " n", i+1)
		name = notInFileNames.ReplaceAllString(strings.ReplaceAll(name, ",", ""), "-") + ".pprof"
		profiles.Go(func() error {
			profile, err := c.servers[i].fetch(ctx, fmt.Sprint("/debug/pprof/profile?seconds=", max(int(s.runTime().Seconds()), 1)))
			if err != nil {
				return err
			}
			return os.WriteFile(filepath.Join(s.ProfileDir, name), profile, 0o644)
		})
	}
	return errors.Join(run(), profiles.Wait())
}
