// Package campaign runs clusters of real processes under seeded faults, records
// what their clients are told, and checks that history against the guarantees
// in docs/durability.md. It needs Linux.
package campaign
