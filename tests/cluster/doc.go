// Package cluster tests several warren processes as one broker, on loopback.
// The partition tests need Linux.
package cluster
