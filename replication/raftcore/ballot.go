package raftcore

// Ballot is what one voter says of a candidate, before an election is held.
type Ballot uint8

const (
	// Absent is a voter that did not answer.
	Absent Ballot = iota
	// Against has a later log, or a leader.
	Against
	// Abstains has lost its log or its vote.
	Abstains
	// InDoubt would vote for it, but may have lost the end of its log.
	InDoubt
	// For would vote for it.
	For
)

// WouldWin reports whether a candidate has every committed entry that is left, by the ballots
// of all the voters. What a voter in doubt has lost may be on any other, so its
// vote counts only once all have answered, and none has a later log.
func WouldWin(ballots []Ballot) bool {
	var count [For + 1]int
	for _, ballot := range ballots {
		count[ballot]++
	}
	majority := len(ballots)/2 + 1
	unopposed := count[Absent] == 0 && count[Against] == 0
	return count[For] >= majority || unopposed && count[For]+count[InDoubt] >= majority
}
