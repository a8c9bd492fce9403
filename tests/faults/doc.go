// Package faults is the seeded disk simulator. It runs the real broker on a
// simulated disk and a simulated clock, cuts the power, fails calls, fills the
// disk and damages bytes, and checks each outcome against a ledger of what
// clients had been told. docs/durability.md describes its modes and flags.
package faults
