// Package protocols tests AMQP 1.0 and the stream protocol with their stock clients. The same checks run on
// one node, through a follower of three and, with the external tag, on RabbitMQ.
package protocols
