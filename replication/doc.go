// Package replication keeps a segment log on several nodes, as one Raft group for each log.
//
//	leader    log appends and applies → sync ───────────────────┐
//	                  └→ Raft orders it → follower appends, syncs ┴→ committed
//
// The log is Raft's store, so a body is written once on each node. Entries are
// applied as they are appended, and a replica's state runs ahead of what is
// committed. Its owner confirms, delivers and deletes only up to
// [LogState.VisibleIndex]. A conflicting suffix is cut from the files, and the log opened again.
//
// Package raftcore orders the entries, counts copies and counts votes. It sees only each
// entry's index and term: the sender reads the bytes from the files. It has no timers.
// [Manager.FindLeader] starts an election once a majority has lost the leader's node, so
// an idle group can stop Raft altogether. It is then asleep, and its leader keeps its term.
//
// # Words
//
// The floor is the index of the oldest checkpoint from which the files are still as they
// were appended. An incarnation is a random name for one copy of a log. A replica is intact
// while its log and its stored vote name the same incarnation. It is unsynchronised from
// when it joins at a checkpoint until it has every retained body from before that.
//
// # Invariants
//
//   - No append counts as a copy before both ends have synced it.
//   - The floor is committed.
//   - A replica that may have lost entries or a vote is not intact. It takes a new
//     incarnation, which is no member until the leader adds it.
//   - An unsynchronised replica counts and votes, but never serves.
//
// # Types
//
// A [Manager] has a replica for each log. A replica is these parts, and each uses only those below it:
//
//	maintainer, operator                    what to do next; an operator's commands
//	reconfigurer, fetcher                   changing the members; catching up on bodies
//	follower, elector, reporter, exporter   answering a leader, a candidate, a probe, a fetch
//	core                                    the open log, the running Raft, and whether it leads
//	instance, sender                        one run of Raft; the leader's calls to one follower
//	leader                                  one term: its proposer, commitTracker and progress
//	LogState, replicaVote, leaderTracker    terms and commit index; term and vote; whom it follows
//
// # Lock order
//
// core.lifecycle, the Storage's lock, core.mu, leader.mu or proposer.mu, and then any one
// of the others. replicaVote.editing comes after core.lifecycle, and before the votes' log.
package replication
