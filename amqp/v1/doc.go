// Package v1 serves AMQP 1.0, as RabbitMQ 4 does. It turns frames into a broker.Session's
// requests, and the broker's answers and deliveries back into frames.
//
//	connection      the handshake, and each frame's way to its session
//	session         both windows, and its links. To the broker it is a channel
//	  settler       the deliveries that await an outcome
//	receiver        a link on which the client sends: its credit, and the parts of a message
//	  publisher     gives the messages to the broker, and answers with their outcomes
//	  manager       takes them for requests to declare and to delete
//	sender          a link on which the client receives: its credit, and what waits for that
//	  consumer      feeds it from a queue or a stream
//
// A connection handles all the frames of a read before it hands their publishes and outcomes on, as batches.
// Credit holds a publisher back, so a slow queue does not stop the other links of its connection.
package v1
