// Package queue is a deterministic state machine over a segment log, and the
// loop that runs it.
//
// The machine (state.go, command.go, snapshot.go) reads no clock, body or file.
// It knows which messages are live, and changes only by applying log entries.
//
// The Queue is its owner. It decides what expires, overflows or goes to which
// consumer, and logs the outcome by message number. The loop has no goroutine:
// whoever brings work (a publisher, an ack, a loaded page, a timer) takes the
// lock and runs one bounded turn, which never waits for a sync or a cold page.
// Work that does wait runs beside it: the keeper (tend.go, reclaim.go) and the
// forwarding of dead letters and scheduled messages.
//
// Lock order: a Queue's lock, then a Sink's.
package queue
