// Package fsm makes every decision of a queue. It reads no clock, takes no lock
// and does no I/O, so the same events always give the same effects.
//
//	events ──▶ Machine.Step ──▶ effects ──▶ the driver (package queue)
//	                ▲                          │ appends commands to the log,
//	                └────────── State ◀────────┘ which applies them
//
// State is what the log's entries add up to: which messages are live, doomed,
// returned or in the history. Every copy of a queue has one, and all agree on it.
//
// Machine runs where the queue is served. It adds what a restart may forget, such
// as consumers and what they hold, and decides what is admitted, delivered,
// expired, retried or dead-lettered. It changes the State only by asking for
// commands, which the driver appends before the next step.
//
// A stream is a queue whose machine only admits and drops messages. Its readers are in package stream.
//
// The machine knows messages by ID, and holds no bodies. When it needs a fact from
// the disk or from a consumer, its effects ask a question, and the driver's
// next step answers it.
package fsm
