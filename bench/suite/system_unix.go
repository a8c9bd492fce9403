//go:build unix

package suite

import "syscall"

// freeze makes a process silent, with its connections open, until thaw.
func freeze(pid int) error { return syscall.Kill(pid, syscall.SIGSTOP) }

func thaw(pid int) error { return syscall.Kill(pid, syscall.SIGCONT) }

// flushDisks writes out what a run left unsynced, so that the next does not pay for it.
func flushDisks() { syscall.Sync() }
