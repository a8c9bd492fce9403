//go:build unix && !linux

package vfs

import "golang.org/x/sys/unix"

// availableBytes counts in Bsize, which on macOS and the BSDs is the unit for blocks.
func availableBytes(stat *unix.Statfs_t) int64 { return int64(stat.Bavail) * int64(stat.Bsize) }
