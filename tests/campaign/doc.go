// Package campaign runs clusters of real processes under seeded faults, records
// what their clients are told, and checks that history against the guarantees
// in docs/durability.md. Its ledger follows each message through dead-lettering,
// delays and shovels to an ack or a drop that was asked for. It needs Linux.
package campaign
