package mesh

import (
	"errors"
	"fmt"
	"strings"
	"testing"
)

func TestNodesLinkIfTheirRangesOverlap(t *testing.T) {
	value, _ := Marshal("hello")
	for _, c := range []struct {
		lowest, highest uint32
		overlaps        bool
	}{{minVersion, maxVersion, true}, {maxVersion, maxVersion + 5, true}, {maxVersion + 1, maxVersion + 2, false}} {
		got, err := Receive[string](sendAndLeave(t, greetingOf(c.lowest, c.highest, value)))
		named := errors.Is(err, ErrVersion) && strings.Contains(err.Error(), fmt.Sprintf("versions %d to %d", c.lowest, c.highest))
		if c.overlaps && (err != nil || got != "hello") || !c.overlaps && !named {
			t.Errorf("%+v: got %q, %v", c, got, err)
		}
	}
}

func TestARefusalGivesTheRange(t *testing.T) {
	dialled, accepted := connect(t)
	if _, err := dialled.secured.Write(greetingOf(maxVersion+1, maxVersion+1, nil)); err != nil {
		t.Fatal(err)
	}
	if _, err := Receive[None](accepted); !errors.Is(err, ErrVersion) || accepted.RefuseVersion() != nil {
		t.Fatalf("got %v", err)
	}
	if _, err := Receive[None](dialled); err != nil {
		t.Fatalf("the refusal is no greeting of this version: %v", err)
	}
}
