// Package wire encodes and decodes the frames and methods of AMQP 0-9-1 as RabbitMQ
// speaks it. Field tables and properties, which are also stored, are in package message.
//
// A connection is [ProtocolHeader] followed by frames, all integers big-endian:
//
//	frame    type (1) | channel (2) | payload size (4) | payload | 0xCE
//	method   class (2) | method (2) | arguments
//	header   class (2) | weight (2) | body size (8) | property flags (2) | properties
//	body     bytes of the message
//
// The package does no I/O and keeps no state. It has two layers:
//
//   - [DecodeMethod] and [AppendMethod] handle every method. What
//     they decode is a copy, and may be kept.
//   - The Parse functions and the other Append functions handle what is sent
//     once per message, and do not allocate. What they parse aliases the input.
//
// No input causes a panic. Every decoding error is an [*Error] that can be sent
// to the peer as it is. Encoding cannot fail: a short string is cut to the 255
// bytes that the format can hold.
package wire
