//go:build !external

package tests

const killRounds = 8
