// Package link joins brokers: shovels, federated exchanges and federated queues.
//
//	Manager → spec → attempt → Flow:  source ─ deliver → publish ─ destination
//	                                         ←─── ack ←── confirm ←┘
//
// Each kind of link turns its definitions into specs. The Manager runs those that
// fall to this node, and starts another attempt, with back-off, when one fails.
// An attempt dials its ends and starts a Pump between them, which gives a Flow.
// An end is a Conn: a session on this broker, or an AMQP connection to another.
//
// Invariants:
//   - A message is acked at its source only after its confirm.
//   - At most a prefetch of messages await their confirms, so a break repeats no more than that.
//   - A flow gives nothing back to its source while it runs, and does not start to consume while its
//     destination is known to take nothing. RabbitMQ counts each return towards a delivery limit.
//   - No password reaches a log, an error or a status.
package link
