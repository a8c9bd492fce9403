// Package amqpclient is the AMQP 0-9-1 client of shovels, federation and migrations.
//
// It exists because a link must pass on any message that a broker delivers, and must know
// the outcome of each one that it publishes:
//
//   - Properties stay in wire form. The client never looks inside them.
//   - A confirm settles a message once, so a later cumulative ack cannot undo a nack.
//   - A broker that blocks publishers may do so for any time. Only silence ends a connection.
//
// A [Conn] has one goroutine that reads and one that writes. Callbacks run on the reader,
// once for all that a read brought, and must not block. A broker's refusal is a *wire.Error.
//
// Memory for a frame or a body is taken as its bytes arrive, up to maxFrameBytes and maxBodyBytes.
package amqpclient
