package suite

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

const cgroupRoot = "/sys/fs/cgroup"

// cgroup is a memory cgroup inside this process's own, so that every limit on that still holds.
type cgroup struct {
	dir                 string
	limitFile, peakFile string
}

// parentCgroup finds the memory cgroup in the text of /proc/self/cgroup, under either version.
func parentCgroup(memberships string) (parent cgroup, err error) {
	for line := range strings.Lines(memberships) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		switch {
		case len(fields) < 3:
		case slices.Contains(strings.Split(fields[1], ","), "memory"):
			return cgroup{filepath.Join(cgroupRoot, "memory", fields[2]), "memory.limit_in_bytes", "memory.max_usage_in_bytes"}, nil
		case fields[1] == "":
			parent = cgroup{filepath.Join(cgroupRoot, fields[2]), "memory.max", "memory.peak"}
		}
	}
	if parent.dir == "" {
		err = errors.New("this process is in no memory cgroup")
	}
	return parent, err
}

// newCgroup fails without the right to make one, and under version 2 unless the parent hands on its memory controller.
func newCgroup(limitBytes uint64) (*cgroup, error) {
	memberships, err := os.ReadFile("/proc/self/cgroup")
	if err != nil {
		return nil, err
	}
	g, err := parentCgroup(string(memberships))
	if err != nil {
		return nil, err
	}
	if g.dir, err = os.MkdirTemp(g.dir, "warren-bench-"); err != nil {
		return nil, err
	}
	limit, err := os.OpenFile(filepath.Join(g.dir, g.limitFile), os.O_WRONLY, 0)
	if err == nil {
		_, err = fmt.Fprint(limit, limitBytes)
		err = errors.Join(err, limit.Close())
	}
	if err != nil {
		return nil, errors.Join(err, g.remove())
	}
	return &g, nil
}

// launcher returns a command that joins the cgroup and becomes its arguments, which so see the limit from their start.
func (g *cgroup) launcher() []string {
	return []string{"sh", "-c", `echo $$ > "$0" && exec "$@"`, filepath.Join(g.dir, "cgroup.procs")}
}

// peak returns the most memory that was charged to the cgroup, page cache included.
func (g *cgroup) peak() (uint64, error) {
	text, err := os.ReadFile(filepath.Join(g.dir, g.peakFile))
	if err != nil {
		return 0, err
	}
	return strconv.ParseUint(strings.TrimSpace(string(text)), 10, 64)
}

func (g *cgroup) remove() error { return os.Remove(g.dir) }
