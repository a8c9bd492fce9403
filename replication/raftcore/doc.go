// Package raftcore runs hashicorp/raft for Warren, and is the only package that
// imports it. Each replicated queue is one group, and the cluster's metadata is another.
//
// The library orders entries, counts copies and counts votes. Its caller does the rest:
//
//   - It decides when to hold an election, from the node's one failure detector.
//     The library's timers are off, so an idle group costs nothing and may be stopped.
//   - It takes snapshots and compacts its log.
//   - It installs a leader's snapshot, with the [Node] stopped.
//
// # What this relies on in v1.7.2
//
// None of this is promised by the library's documentation. Each line names the
// test, in library_test.go, that fails if it changes.
//
// Elections:
//   - With long timeouts, a follower never stands and a leader never steps down by itself (TestTimersAreOff).
//   - TimeoutNow starts an election in the next term at once, with no pre-vote,
//     whoever sends it (TestCampaignStartsAnElectionAtOnce).
//   - A candidate that loses stays one, and ignores a second TimeoutNow, so it has to be
//     started again (TestLosingCandidateStaysOne).
//   - A vote request that is marked as a transfer is considered even by a follower that
//     has a leader. One with no ID is not checked against the configuration (TestVoterConsidersAnyCandidate).
//   - A vote is stored under the key LastVoteTerm and then LastVoteCand, and the term under
//     CurrentTerm. The first two are joined into one write here (TestVoteIsStoredInOneCall).
//   - A node that starts one term back and is granted every vote leads its old term
//     again, and its first entry takes the next index (TestLeaderResumesItsTerm).
//
// Replication:
//   - A new leader's first entry is a no-op, whose commit is not reported (TestFirstEntryIsAnUnreportedNoop).
//   - A leader counts its own copy as soon as the store returns, and only then calls its
//     followers. So a store that does not sync must hold back their answers (TestLeaderCountsItselfOnceStored).
//   - Up to MaxBatch proposals wait in a buffer, in order, while the main loop is busy (TestProposalsAreBuffered).
//   - Without a pipeline, a backlog is sent batch after batch with no timer between (TestBacklogIsSentWithoutATimer).
//   - A refusal that is marked NoRetryBackoff is followed at once by an append from
//     the follower's last index (TestRefusalSkipsBackAtOnce).
//   - A heartbeat is answered by the main loop if the fast path is declined. The fast path changes the
//     term off that loop, so a deposed leader could log an entry in its successor's term (TestHeartbeatUsesTheMainLoop).
//   - A follower commits up to its own last entry, which may be a stale one. So the commit
//     index is capped here at the last entry of the request (TestStaleTailIsNotCommitted).
//   - A change of members waits until the leader has committed an entry.
//     Giving a voter its vote again logs an entry too (TestEachChangeOfMembersIsOneEntry).
//   - A configuration entry's bytes are those that Warren has stored (TestConfigurationEncoding).
//
// Storage:
//   - It starts from a snapshot's index, term and configuration without reading
//     its data or any earlier entry (TestStartReadsNothingBeforeTheSnapshot).
//   - It sends a snapshot exactly when an entry is not found (TestMissingEntryCallsForASnapshot).
//   - It deletes nothing but a conflicting suffix (TestOnlyAConflictingSuffixIsDeleted).
//   - It stores a request's entries before it looks at them, and panics at one that it
//     cannot use. So they are checked here first (TestMalformedEntriesAreRefused).
//   - A proposal that is still buffered at a shutdown is never answered (TestWaitEndsWithTheNode).
//
// Two more are avoided, not relied on. The library panics if it cannot store a
// term or read an entry that it has yet to apply, so [Storage] has no way to fail
// there. And its own snapshot install keeps its idea of the last entry, so a
// follower with a conflicting log would be sent the snapshot for ever.
package raftcore
