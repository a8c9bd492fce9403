package mesh

import (
	"math"

	"github.com/fxamacker/cbor/v2"
)

// The options are constants, so neither mode can fail to be made.
var (
	encoding, _ = cbor.EncOptions{
		String:        cbor.StringToByteString, // Names are any bytes, and CBOR's text has to be UTF-8.
		Time:          cbor.TimeRFC3339Nano,
		ShortestFloat: cbor.ShortestFloat16,
	}.EncMode()
	decoding, _ = cbor.DecOptions{
		ByteStringToString: cbor.ByteStringToStringAllowed,
		ByteStringToTime:   cbor.ByteStringToTimeAllowed,
		// A message's size is the limit: a report has an element for each queue.
		MaxArrayElements: math.MaxInt32,
		MaxMapPairs:      math.MaxInt32,
	}.DecMode()
)

// Marshal encodes a value as CBOR, exactly. Fields go by their names, and a reader
// passes over those that it lacks, so a later version may add one but not rename one.
func Marshal[T any](value T) ([]byte, error) { return encoding.Marshal(value) }

// Unmarshal reads what Marshal wrote. The value shares no memory with the input.
func Unmarshal[T any](encoded []byte) (value T, err error) {
	err = decoding.Unmarshal(encoded, &value)
	return value, err
}
