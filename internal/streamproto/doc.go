// Package streamproto serves RabbitMQ's stream protocol. It turns frames into a broker.Session's
// requests, and the broker's answers and deliveries back into frames.
//
//	connection       the handshake, and each frame's way to the part that has the job
//	  catalog        creating, deleting and finding streams and super streams
//	  publishers     each gives its entries to a broker.Producer, and sends their confirms
//	  subscriptions  each has credit, and a reader that makes chunks while it is active
//	  offsets        stored offsets, on their way to the leader
//
// Any node serves any stream. Metadata still names the leader and the replicas, as that saves clients a hop.
package streamproto
