// Package mesh is how nodes talk to each other.
//
// A [Conn] is mutual TLS from a shared [Cookie]. Its ends exchange one greeting each, which
// carries the range of protocol versions that the sender speaks. It may then become the
// [Link] between the two nodes: one connection with a [Stream] each way for each [Lane].
//
// Everything on a link is a call of a named [Method], which a [Mux] answers. A call may wait
// for its reply, be told of it later, or want none. The frequent ones encode their own
// fields, straight into the stream's buffer. The rest are a [Procedure], whose values travel as CBOR.
//
// [Peers] has a node's links, and its one failure detector. A peer from which nothing has
// arrived for a short while is suspected, which starts elections, as those lose nothing. After
// a longer while its link is closed, which fails its calls and requeues what its clients held.
//
// # Versions
//
// Two nodes link if their ranges overlap. A later version may add methods, and fields to a
// procedure's values. It uses them only at a feature level of the metadata that every member supports.
//
// # Lock order
//
// Peers.listing comes before Peers.mu. Stream.mu and a sender's lock are each held alone, and an [Encoder] runs under the latter.
package mesh
