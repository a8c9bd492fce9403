// Package amqp serves AMQP 0-9-1. It turns frames into a broker.Session's requests,
// and the broker's answers and deliveries back into frames.
//
//	connection   reads frames from a socket.Conn, and passes each to its channel
//	  handshake    the login, and the limits that both sides agree on
//	channel      passes each method to the part that has the job
//	  declarer     queues, exchanges and bindings
//	  assembler    puts a published message together from its frames
//	  publisher    gives it to the broker, and sends returns and confirms
//	  consumerSet  consumers, gets and prefetch
//	  deliveries   those that await an ack, and their timeout
//	  settler      acks, nacks and rejects
//	  transaction  what waits for a commit
//
// A connection parses all the frames of a read before it hands their publishes and acks on, as batches.
package amqp
