// Package body handles message bodies that are too large for one record, a piece at a time.
//
//	Body    a counted reference to one, which is in memory, in a log's segment or in a file of its own
//	Writer  makes a Body of the parts that arrive
//	Store   a node's budget of memory for them, and its directory of new files
//	Links   one log's hard links to such files
//
// A body of up to InlineBytes that goes to one queue waits in memory, and is then appended to that
// queue's log. Any other is written once, to a file in the store's directory, and each log that takes it links to that:
//
//	incoming/ID.body  ◀── the same file ──▶  queues/LOG/bodies/MESSAGE.body
//
// So the file system counts the references, and each log can drop its own whatever the others do.
//
// Invariants:
//   - A piece is verified each time that it is read from a disk.
//   - An incoming file is durable before any record names it, and stays until each link to it
//     is durable. So no confirm waits for a link, and a boot makes again those that a crash took.
//   - A Body can be read to its end even if its message, its segment or its queue is deleted.
//
// Concurrency: one goroutine uses a Writer. The rest are safe for concurrent use.
package body
