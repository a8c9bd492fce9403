package cli

import (
	"strconv"
	"testing"
	"time"
)

func TestMomentsAreReadAsPeopleTypeThem(t *testing.T) {
	zone := time.FixedZone("east", 2*60*60)
	now := time.Date(2026, 3, 1, 15, 0, 0, 0, zone)
	for text, before := range map[string]time.Duration{
		"30m": 30 * time.Minute, " 1h30m ": 90 * time.Minute, "2D": 48 * time.Hour, "2d": 48 * time.Hour,
		"2026-03-01": 15 * time.Hour, "2026-03-01 14:30": 30 * time.Minute, "2026-03-01T12:00:00Z": time.Hour,
		strconv.FormatInt(now.UnixMilli()-5, 10): 5 * time.Millisecond,
	} {
		if got, err := parseMoment(text, now); err != nil || got != now.Add(-before).UnixMilli() {
			t.Errorf("%q gives %d and %v", text, got, err)
		}
	}
	for _, text := range []string{"", "30", "-5m", "1772370000", "yesterday", "03/01/2026"} {
		if got, err := parseMoment(text, now); err == nil {
			t.Errorf("%q gives %d", text, got)
		}
	}
}
