//go:build !external

package replication

const rounds = 1
