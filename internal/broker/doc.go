// Package broker is one node's virtual hosts, sessions and declarations. It
// knows no protocol: a front end turns its frames into a [Session]'s requests,
// and an [Error] into its own codes.
//
// For clients:
//
//	Session       one connection's principal and virtual host, and its declarations
//	Publisher     checks and routes messages (router), gathers them by queue
//	              (batcher), and reports their outcomes in order (confirmTracker)
//	routeVerifier holds the confirms of what a node routed while it may have been behind
//	Subscription  one consumer on a Queue
//
// For operators:
//
//	Definitions   adds, lists and deletes entities of every kind
//	Inspector     looks inside queues, and moves their messages
//	Reporter      the node's figures
//
// Below them:
//
//	metadata      commits a change through the Cluster, and syncs it
//	applier       follows each committed change: it updates the tables, and leaves
//	              whatever takes a queue's lock to the reconciler
//	tables        the virtual hosts, exchanges and queues that requests look up
//	localCopies   the logs that this node holds
//	queueDeleter  deletes a queue on request, with its last consumer or owner, or at its expiry
//	janitor       deletes the files of deleted queues
//	outlet        routes a queue's dead letters and an exchange's delayed messages
//
// A queue is used through its [QueueHandle], which is this node's copy or a way to another node's.
//
// # Lock order
//
// The metadata's lock comes first, then the sessionRegistry's, and then a
// [Client]'s or a sink's. A queue's lock is never taken under any of those, unless
// the queue is new, and the metadata's is never taken under a queue's. So a queue whose disk hangs
// holds up no declaration, and connecting and subscribing, which do without the
// metadata's lock, go on when its disk hangs.
//
// localCopy.running comes before a queue's lock, and that before confirmTracker's
// and a sink's. The locks of tables, localCopies, the reconciler and the counters
// are held briefly, and across no call to a queue or a client.
package broker
