// Package textfile turns the bytes of a file that a person saved into UTF-8.
//
// A byte order mark says that a file is UTF-16 or UTF-8, and a file without one
// is UTF-8. Nothing is guessed, as a wrong guess would change names and passwords.
package textfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// ErrEncoding is the error for bytes that are not text.
var ErrEncoding = errors.New("the text is not UTF-8, nor UTF-16 with a byte order mark: save the file as UTF-8")

// NewReader decodes a stream. It passes on invalid UTF-8, which Check finds.
func NewReader(src io.Reader) io.Reader {
	return transform.NewReader(src, unicode.BOMOverride(transform.Nop))
}

// Decode is NewReader for bytes in memory.
func Decode(data []byte) []byte {
	text := bytes.NewBuffer(make([]byte, 0, len(data)+bytes.MinRead))
	_, _ = text.ReadFrom(NewReader(bytes.NewReader(data))) // Neither the source nor the decoder can fail.
	return text.Bytes()
}

// Read decodes a file that may have at most maxBytes.
func Read(path string, maxBytes int) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer func() { _ = file.Close() }() // Nothing was written.
	data, err := io.ReadAll(io.LimitReader(file, int64(maxBytes)+1))
	if err != nil {
		return "", err
	}
	if len(data) > maxBytes {
		return "", fmt.Errorf("%s is larger than %d bytes", path, maxBytes)
	}
	return string(Decode(data)), nil
}

// Check refuses decoded bytes that are not text. Zero bytes are what UTF-16 without a mark leaves.
func Check(text []byte) error {
	if !utf8.Valid(text) || bytes.IndexByte(text, 0) >= 0 {
		return ErrEncoding
	}
	return nil
}
