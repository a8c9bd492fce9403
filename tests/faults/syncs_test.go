package faults

import (
	"fmt"
	"runtime"
	"strings"
	"testing"
)

// site is a place in the source that syncs a file or a directory.
type site struct {
	file, function, call string
	line                 int
}

func (s *site) String() string { return fmt.Sprintf("%s.%s", s.function, s.call) }

// isCaller reports whether the site is on this goroutine's stack.
func (s *site) isCaller() bool {
	var callers [24]uintptr
	frames := runtime.CallersFrames(callers[:runtime.Callers(2, callers[:])])
	for {
		frame, more := frames.Next()
		if frame.Line == s.line && strings.HasSuffix(frame.File, "/"+s.file) {
			return true
		} else if !more {
			return false
		}
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
