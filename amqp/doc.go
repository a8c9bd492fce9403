// Package amqp serves AMQP 0-9-1. It turns frames into a broker.Session's requests,
// and the broker's answers and deliveries back into frames.
//
//	Server       accepts connections, and reports on them
//	connection   reads frames, and passes each to its channel
//	  transport    the socket, with any PROXY header and TLS
//	  handshake    the login, and the limits that both sides agree on
//	  input        the read buffer
//	  output       what is waiting to be written
//	  mailbox      work that other goroutines have for the connection's own
//	  heartbeat    sends heartbeats, and notices a silent client, on the server's ticks
//	channel      passes each method to the part that has the job
//	  declarer     queues, exchanges and bindings
//	  assembler    puts a published message together from its frames
//	  publisher    gives it to the broker, and sends returns and confirms
//	  consumerSet  consumers, gets and prefetch
//	  deliveries   those that await an ack, and their timeout
//	  settler      acks, nacks and rejects
//	  transaction  what waits for a commit
//
// One goroutine per connection reads, and owns its channels' state. It parses
// all the frames of a read before it hands their publishes and acks on, as
// batches. Anything else that must touch that state posts to its mailbox.
//
// Queues and the syncer append frames to the connection's output, under its
// lock, and a writer goroutine exists only while there is something to send.
//
// Lock order: the server's, the heartbeat's, the output's, the mailbox's. The last two
// are also taken under the broker's and the queues' locks, so neither is held across a call to those.
package amqp
