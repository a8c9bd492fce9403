// Package msglog is one log of messages: append, await commit, read, retain,
// compact and recover. It alone knows whether a log is local or replicated.
//
//	Store   what all the logs of a node share: the disk, the pager, reports of damage
//	Copy    this node's copy of one log, for as long as the node holds it
//	Log     that copy from when it is opened until its leadership ends
//	Writer  appends to a Log that this node serves, and waits for commits
//	Tail    how far a Log is committed, for readers on any copy
//
// A log drives a State, which sees each entry as it is appended, on followers
// too. The State says which messages are retained, and the log keeps their bytes
// and reclaims the rest. It does not know why they are retained.
//
// A Log's lock guards the log, its State and its Owner. A method says so if it
// releases the lock to wait, or is called without it.
//
// Lock order: Copy.replacing, janitor.visiting, Log, then replication's locks.
package msglog
