// Package stream reads streams. A stream is a queue whose machine delivers nothing, so
// publishing, replication, retention and repair are package queue's, and only readers are here.
//
//	Subscription  a client's end: its credit, its place, and which copy serves it
//	Readers       the readers of one copy, leader or not
//	reader        a goroutine that goes through one copy's committed messages
//	bookmark      a named reader's position, on its way to the leader
//	Groups        on the leader, which of some readers with one name has the turn
//	Member        one such reader's end of that
//
// A subscription uses its own node's copy if that has every message, and otherwise the
// leader's. When that copy stops, it goes on from the same offset on another, so its client notices nothing.
//
// A reader waits for the disk on its own goroutine, and takes the queue's lock only to ask what is there.
//
// Lock order: Subscription.delivering, and then bookmark.mu or the sink's locks. Readers.mu is held alone.
package stream
