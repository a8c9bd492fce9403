//go:build external

package tests

const killRounds = 100
