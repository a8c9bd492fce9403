// Package parity protects the start of a file with a Reed-Solomon code, kept in a second file.
//
// The protected bytes are cut into shards of 1 KiB and laid out in rows. Two more rows are parity:
//
//	| 0 | 1 | 2 | 3 |
//	| 4 | 5 | 6 |   |
//	| P | P | P | P |
//	| Q | Q | Q | Q |
//
// A checksum of each shard says which are damaged, and any two of one column can be
// rebuilt. Neighbours are in different columns, so a run of damage two rows long can be too.
// The rows are as long as 3% of the file allows, or 8 KiB for a small one.
//
// The package does no I/O of its own, and holds no state.
package parity
