// Package socket is what every protocol's front end needs of a client's connection, and knows no protocol.
//
//	Server     accepts connections, and reports on them
//	Conn       one client: its login, its session and its end
//	  transport  the socket, with any PROXY header and TLS
//	  Input      the read buffer
//	  Output     what is waiting to be written
//	  Mailbox    work that other goroutines have for the connection's own
//	  heartbeat  sends heartbeats, and notices a silent client, on the server's ticks
//	Handler    a protocol's side of a Conn
//
// One goroutine per connection reads, and owns the handler's state. Anything else that must touch that state posts to its mailbox.
// Queues and the syncer append frames to the output, under its lock, and a writer goroutine exists only while there is something to send.
//
// Lock order: the server's, the heartbeat's, the output's, the mailbox's. The last two
// are also taken under the broker's and the queues' locks, so neither is held across a call to those.
package socket
