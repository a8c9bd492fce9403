// Package replication keeps a segment log on several nodes, as one
// hashicorp/raft group for each log.
//
//	leader    queue appends and applies → sync ─────────────────┐
//	                  └→ Raft orders it → follower appends, syncs ┴→ committed
//
// The log is Raft's store, and a body is written once on each node. Entries are
// applied as they are appended, so a replica's state runs ahead of what is
// committed; its owner confirms, delivers and deletes only behind the LogState's
// commit. A conflicting suffix is cut from the files, and the log opened again.
//
// The library orders entries, counts copies and holds elections. It sees only
// each entry's index and term: the transport reads the bytes from the files as it
// sends them. Its timers are off. Seek starts an election when a majority has
// lost the leader's node, so a group that is idle can stop the library altogether.
//
// Invariants:
//   - No append counts as a copy before both ends have synced it.
//   - From the floor on, the files are as they were appended, and the floor is committed.
//   - A replica that may have lost entries or a vote is blank: it has a new
//     incarnation, which is no member until the leader adds it.
//   - A replica that joined at a checkpoint is behind until it has every live
//     body from before that. It counts and votes, but never serves.
//
// Lock order: Replica.life, the Storage's lock, Replica.mu, LogState.mu.
package replication
