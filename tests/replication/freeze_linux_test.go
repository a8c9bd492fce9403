//go:build external

package replication

import (
	"syscall"

	"github.com/warrenmq/warren/tests/internal/node"
)

func init() {
	outages["freeze"] = outage{begin: func(f *fleet, m *node.Member) func() {
		must(f.t, syscall.Kill(m.Pid(), syscall.SIGSTOP))
		f.unreachable = m
		return func() {
			must(f.t, syscall.Kill(m.Pid(), syscall.SIGCONT))
			f.unreachable = nil
			f.settle()
		}
	}}
}
