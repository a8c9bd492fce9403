// Package segment is Warren's log: append-only files of checksummed records.
//
// A Store is a data directory. A Log is one queue's numbered files in it:
//
//	| header | header | checkpoint | checkpoint | entry | entry | ... | end |
//
// and every record has one framing (docs/storage-format.md has the rest):
//
//	| marker | length | xxhash64 | kind | count | index | term | synced | time | first | payload |
//
// Invariants:
//   - Each file starts with a checkpoint of the state that all earlier entries
//     produce, so opening a log replays its last file, or its last two.
//   - A checksum is seeded by the file's name and the record's offset. Bytes
//     from an earlier use of the file, or forged in a body, never verify.
//   - A successful sync makes durable every record appended before it was asked for.
//   - A failed write or sync is final for its file. The log takes no more
//     entries until Heal starts a new one.
//   - Bad bytes are mended if the file has parity. Otherwise they are damage if a later
//     record or the witness proves that they had been synced, or if no crash explains them.
//     The rest are a torn tail, which is copied to the quarantine and cut.
//
// Concurrency: a Log's owner serialises its calls, except those marked as safe
// for any goroutine. A Store and a File are safe for concurrent use.
package segment
