// Package tests drives the built warren program through what a client alone
// cannot: restarts, kills, lost files and configuration.
package tests
