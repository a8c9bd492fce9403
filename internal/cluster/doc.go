// Package cluster joins brokers into one. It has the membership, the metadata and the leases, and
// a [Node] ties those to the packages below it:
//
//	placement   where each durable log's copies are, and this node's replica of it
//	proxy       following a log's leader, for this node's clients
//	remote      using a queue that another node serves
//	consensus   the Raft group that orders changes to the metadata
//
// The group's state machine is each node's own meta.Store, so a disc node boots and serves its
// queues with no majority. The members are entities in that state, and the leader makes
// Raft's configuration follow them.
//
// # Types
//
// Each uses only those below it:
//
//	Admin, ReplicaAdmin, Observer, Links   what operators, the statistics and the shovels ask of the cluster
//	formation, connector, janitor          founding or joining; keeping a link to each member; keeping the records true
//	ownRecord, proposer                    this node's entry among the members; having the leader make a change
//	leader                                 on the leader: commands and changes of members
//	batcher, pusher                        on the leader: committing commands together; having all apply them at once
//	heartbeats, leases                     what the nodes keep telling each other; who is sure to be up to date
//	quorum, peerTable, greeter             whether a majority is in reach; each link's news; saying who this node is
//	metadata                               applying commands, and what can be read of them with no lock
//
// # Lock order
//
// ownRecord.changing, leader.membership, the metadata's lock, and then any one of the others.
package cluster
