// Package queue runs a queue's state machine (package fsm) over its log (package
// msglog). It supplies what the machine does without: a lock, a clock, timers and I/O.
//
//	Slot     one queue on this node, and the Queue that has its log now
//	Queue    the calls of clients and operators, which become events
//	driver   steps the machine while this node serves the queue
//	turn     one run of steps: it performs their effects
//	round    reads messages to answer a step's questions, and gathers deliveries
//	appender writes what a step has admitted of a publish
//	Stream, View  a stream's calls on its leader, and its committed messages on any copy
//	History  the calls that change what a queue keeps of the messages that have left it
//
// The driver has no goroutine. Whoever brings work (a publisher, an ack, a loaded
// page, a timer) takes the log's lock and runs one bounded turn, which never waits
// for a sync or a cold page. Work that does wait runs beside it and reports back
// as an event: forwarding dead letters, and sorting delayed messages.
//
// Lock order: the log's lock, then a Sink's or the Outlet's.
package queue
