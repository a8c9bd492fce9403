package mesh

import "time"

// looksToSuspect is how many looks in a row must find a peer silent. Counting
// looks, not time, keeps a pause of this node's own from condemning the others.
const looksToSuspect = 10

// verdict is the failure detector's word on a peer.
type verdict int

const (
	alive verdict = iota
	suspected
	down
)

// detector judges one link by whether anything has arrived on it. The nodes' heartbeats see to it that something does.
type detector struct {
	looksToDown int
	reads       uint64
	silentLooks int
}

// newDetector returns a detector, and how often it is to look.
func newDetector(suspectAfter, downAfter time.Duration) (detector, time.Duration) {
	interval := suspectAfter / looksToSuspect
	return detector{looksToDown: int((downAfter + interval - 1) / interval)}, interval
}

// look takes the link's count of reads.
func (d *detector) look(reads uint64) verdict {
	if reads == d.reads {
		d.silentLooks++
	} else {
		d.reads, d.silentLooks = reads, 0
	}
	switch {
	case d.silentLooks >= d.looksToDown:
		return down
	case d.silentLooks >= looksToSuspect:
		return suspected
	}
	return alive
}
