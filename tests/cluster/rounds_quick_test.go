//go:build !external

package cluster

const firstBoots = 5
