package textfile

import (
	"errors"
	"testing"
)

func TestAByteOrderMarkIsHonoured(t *testing.T) {
	for _, saved := range []string{"zoë", "\ufeffzoë", "\xff\xfez\x00o\x00\xeb\x00", "\xfe\xff\x00z\x00o\x00\xeb"} {
		if text := Decode([]byte(saved)); string(text) != "zoë" || Check(text) != nil {
			t.Errorf("%q was read as %q", saved, text)
		}
	}
}

func TestNothingIsGuessed(t *testing.T) {
	for name, saved := range map[string]string{"Latin-1": "zo\xeb", "unmarked UTF-16": "z\x00o\x00", "UTF-32": "\xff\xfe\x00\x00z\x00\x00\x00"} {
		if err := Check(Decode([]byte(saved))); !errors.Is(err, ErrEncoding) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
