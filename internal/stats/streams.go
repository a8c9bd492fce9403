package stats

// Stream is what a stream has besides a queue's figures.
type Stream struct {
	// First is its oldest message's offset, and Next the one that its next will have.
	First, Next uint64 `cbor:",omitzero"`
	Segments    int    `cbor:",omitzero"`
	// Overtaken counts the messages that retention dropped before some reader got to them.
	Overtaken uint64 `cbor:",omitzero"`
}

// Reader is a stream's consumer or, if Stored is set, the position that is kept under a name.
type Reader struct {
	Stream Key
	// Node has the copy that serves it.
	Name, Node string
	// Offset is that of its next message, and Lag counts the messages from there on.
	Offset, Lag uint64
	Stored      bool
}
