package definitions

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"

	"github.com/warrenmq/warren/internal/textfile"
)

const (
	// MaxBytes is the size limit of one file of definitions.
	MaxBytes = 128 << 20
	// maxDepth leaves room for the deepest table that a client can declare.
	maxDepth = 128
	// maxEntryDepth lets whatever is defined alone fit in a file too.
	maxEntryDepth = maxDepth - 2
)

// ErrSyntax is wrapped by the errors for input that is not a JSON object within the limits.
var ErrSyntax = errors.New("not valid JSON")

func syntaxError(data []byte, offset int, problem string) error {
	return fmt.Errorf("line %d: %w: %s", 1+bytes.Count(data[:offset], []byte("\n")), ErrSyntax, problem)
}

// DecodeObject reads one entry that stands alone, such as a request's body, which must have the required keys.
func DecodeObject[T any](data []byte, entry *T, required ...string) error {
	data, err := checkedObject(data, maxEntryDepth)
	if err != nil {
		return err
	}
	if missing := missingKeys(data, required); len(missing) > 0 {
		return fmt.Errorf("[{key_missing,%s}]", strings.Join(missing, "},{key_missing,"))
	}
	return unmarshal(data, entry)
}

func missingKeys(object []byte, required []string) (missing []string) {
	var fields map[string]json.RawMessage
	_ = json.Unmarshal(object, &fields) // What is not an object has no keys.
	for _, key := range required {
		if fields[key] == nil {
			missing = append(missing, key)
		}
	}
	return missing
}

// unmarshal is json.Unmarshal with errors in JSON's terms, not Go's.
func unmarshal[T any](data []byte, into *T) error {
	err := json.Unmarshal(data, into)
	mismatch, isMismatch := errors.AsType[*json.UnmarshalTypeError](err)
	if !isMismatch {
		return err
	}
	wanted := "an object"
	switch mismatch.Type.Kind() {
	case reflect.String, reflect.Pointer: // The pointer is to a Text.
		wanted = "a string"
	case reflect.Bool:
		wanted = "true or false"
	case reflect.Int64:
		wanted = "a 64-bit integer"
	case reflect.Slice:
		wanted = "a list"
	}
	return errors.New(strings.TrimSpace(fmt.Sprintf("%s must be %s (found: %.40s)", mismatch.Field, wanted, mismatch.Value)))
}

// checkedObject returns the data in UTF-8 if it is one JSON object, nested no deeper than the limit.
func checkedObject(data []byte, depthLimit int) ([]byte, error) {
	data = textfile.Decode(data)
	if err := checkEncoding(data); err != nil {
		return nil, err
	}
	if offset := tooDeepAt(data, depthLimit); offset >= 0 {
		return nil, syntaxError(data, offset, fmt.Sprintf("it is nested more than %d deep", depthLimit))
	}
	if bad, isBad := errors.AsType[*json.SyntaxError](json.Unmarshal(data, new(struct{}))); isBad {
		return nil, syntaxError(data, max(0, int(bad.Offset)-1), bad.Error())
	}
	if !bytes.HasPrefix(bytes.TrimSpace(data), []byte("{")) {
		return nil, syntaxError(data, 0, "it must be an object")
	}
	return data, nil
}

func tooDeepAt(data []byte, limit int) int {
	depth, quoted := 0, false
	for i := 0; i < len(data); i++ {
		switch c := data[i]; {
		case c == '"':
			quoted = !quoted
		case quoted:
			if c == '\\' {
				i++
			}
		case c == '{' || c == '[':
			if depth++; depth > limit {
				return i
			}
		case c == '}' || c == ']':
			depth--
		}
	}
	return -1
}

// checkEncoding names the first line that is not text.
func checkEncoding(data []byte) error {
	offset := 0
	for line := range bytes.Lines(data) {
		if err := textfile.Check(line); err != nil {
			return syntaxError(data, offset, err.Error())
		}
		offset += len(line)
	}
	return nil
}
