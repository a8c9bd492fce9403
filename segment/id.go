package segment

import (
	"bytes"
	"crypto/rand"
	"encoding/hex"
	"fmt"
	"strconv"
	"strings"
)

// LogID names one incarnation of a queue. A queue that is deleted and declared
// again gets a new one.
type LogID [16]byte

// NewLogID returns a random ID.
func NewLogID() (id LogID) {
	_, _ = rand.Read(id[:]) // It never fails.
	return id
}

// parseLogID reads what String wrote.
func parseLogID(text string) (id LogID, ok bool) {
	raw, err := hex.DecodeString(text)
	copy(id[:], raw)
	return id, err == nil && id.String() == text
}

// Compare orders IDs by their bytes.
func (id LogID) Compare(other LogID) int { return bytes.Compare(id[:], other[:]) }

func (id LogID) String() string { return hex.EncodeToString(id[:]) }

// Lane is one first-in, first-out sequence within a log, such as a priority.
type Lane uint16

// MessageID is a lane and a number within it. Each lane is numbered without
// gaps, so its live messages form a few runs however the lanes interleave.
type MessageID uint64

const laneShift = 48

// Start is the lane's first ID.
func (l Lane) Start() MessageID { return MessageID(l) << laneShift }

// Limit is above every ID that the lane will use.
func (l Lane) Limit() MessageID { return l.Start() | (1<<laneShift - 1) }

// Lane is the lane that the message is in.
func (id MessageID) Lane() Lane { return Lane(id >> laneShift) }

func (id MessageID) String() string {
	return fmt.Sprintf("%d:%d", id.Lane(), uint64(id-id.Lane().Start()))
}

// ParseMessageID reads what String wrote.
func ParseMessageID(text string) (id MessageID, ok bool) {
	lane, number, _ := strings.Cut(text, ":")
	// Whatever is malformed or too large fails the comparison.
	high, _ := strconv.ParseUint(lane, 10, 16)
	low, _ := strconv.ParseUint(number, 10, laneShift-1)
	id = Lane(high).Start() + MessageID(low)
	return id, id.String() == text
}
