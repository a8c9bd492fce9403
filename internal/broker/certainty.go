package broker

var errNotCurrent = Errorf(Unavailable, "this node may not know all the routes, as it has been out of touch with the majority of its cluster")

// Certainty says how far a node can rely on its bindings. It is asked for after a
// message has arrived and before that is routed: the node may catch up in between.
type Certainty uint8

// The degrees. The zero value is none.
const (
	// Current is a node that has every change which has been answered.
	Current Certainty = iota + 1
	// Assumed is one that may not, but is to rely on any route that it finds.
	Assumed
	// Unsure is one that can rely only on a queue's name.
	Unsure
)

// vouchesFor reports whether a message that has gone by a route may be taken for safe, and its source let it go.
func (c Certainty) vouchesFor(routed, byName bool) bool {
	switch c {
	case Current:
		return true
	case Assumed:
		return routed
	default:
		return routed && byName
	}
}
