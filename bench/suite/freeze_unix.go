//go:build unix

package suite

import "syscall"

// freeze makes the server silent, with its connections open, until thaw.
func (s *server) freeze() error { return s.child.Process.Signal(syscall.SIGSTOP) }

func (s *server) thaw() error { return s.child.Process.Signal(syscall.SIGCONT) }
