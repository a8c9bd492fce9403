// Package bench is a load generator for any AMQP 0-9-1 broker, with simpler
// ones for AMQP 1.0 and the stream protocol.
//
// It is meant to cost far less than the broker that it shares a machine with.
// Frames are encoded once, written and parsed many to a system call, and nothing
// is allocated, locked or timed per message.
//
// Every run is also a test. A stream is what one publisher sends to one queue;
// each body carries its stream, its sequence number in it and its send time, and
// its other bytes follow from the seed. [Run] fails if a message is refused,
// lost, repeated, reordered or changed.
//
// All queues that a run declares, empties or deletes have names that start with
// "warren-bench-".
package bench
