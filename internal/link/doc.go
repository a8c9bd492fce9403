// Package link joins brokers: shovels, federated exchanges and federated queues.
//
//	Manager → spec → attempt → Pump:  source ─ deliver → publish ─ destination
//	                                         ←─── ack ←── confirm ←┘
//
// Each kind of link turns its definitions into specs. The Manager runs those that
// fall to this node, and starts another attempt, with back-off, when one fails.
// An attempt dials its ends and runs a Pump between them. An end is a Conn:
// a session on this broker, or an AMQP connection to another.
//
// Invariants:
//   - A message is acked at its source only after its confirm, unless the ack mode says otherwise.
//   - At most a prefetch of messages is between the two, so a break repeats no more than that.
//   - No password reaches a log, an error or a status.
package link
