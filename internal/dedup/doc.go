// Package dedup finds out whether a queue has seen a key.
//
// The keys themselves are small messages in the queue's log, so they are synced, replicated
// and compacted with it. An Index is only a way to find them, and can always be rebuilt.
//
//	Entry   a key's digest, its place in the log, and for how long it counts
//	recent  the latest entries, in memory
//	file    older ones: an immutable hash table that is read through a mapping
//	Index   all of one copy's, with the work of writing and merging the files
//
// No file is synced. Each block has a checksum, and a file names a random
// number of its last key's record, so one that is torn or stale is noticed and made again.
//
// Lock order: Index.following, Index.merging, Index.reading, Index.mu.
package dedup
