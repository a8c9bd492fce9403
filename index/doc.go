// Package index says where a log's messages are, and which are live.
//
//	Set      message IDs: a backlog of any depth is one run per lane, and its holes cost bits
//	Table    one segment's spans: runs of IDs, and the bytes that hold them
//	Digest   a span's latest arrival and its filter values, for a search to pass over it
//	Catalog  one log's segments, with a few of their tables in memory
//
// Invariants:
//   - Every table can be rebuilt from its segment alone. A missing, stale or
//     damaged .idx file is never an error, so these files are never synced.
//   - A table is exact: it lists an ID if and only if the message was intact
//     when the table was built.
//
// Concurrency: a Catalog is safe for concurrent use, and never waits for the
// disk under its lock. A Set and a Table are not, but a Set and its clones are independent.
package index
