package filter

import (
	"slices"
	"strings"
	"testing"

	"github.com/warrenmq/warren/internal/amqptype"
	"github.com/warrenmq/warren/internal/message"
)

var order = message.SectionsOf(slices.Concat(
	amqptype.Composite(0x73, amqptype.String("id-7"), nil, nil, amqptype.String("order.paid")),
	amqptype.Numbered(0x74, amqptype.Map(
		amqptype.String("region"), amqptype.String("it's"), amqptype.String("total"), amqptype.Uint(120), amqptype.String("urgent"), amqptype.Bool(true),
	)),
))

// A comparison with a missing field is unknown, and so is its negation.
var verdicts = map[string]bool{
	"total > 100 AND urgent": true, "total * 2 - 40 = 200": true, "total % 7 = 1": true, "total / 0 = 1": false, "-total < -1.5e1": true,
	"region = 'it''s'": true, "region IN ('a', 'it''s')": true, "region NOT IN ('a')": true, "region = 5": false,
	"p.subject LIKE 'order._aid'": true, "p.subject LIKE '%.paid'": true, "p.subject LIKE 'order!%' ESCAPE '!'": false, "properties.message_id = 'id-7'": true,
	"missing IS NULL": true, "missing = 1": false, "NOT (missing = 1)": false, "missing = 1 OR urgent": true, "NOT (missing = 1 AND FALSE)": true,
}

func TestSQL(t *testing.T) {
	for source, want := range verdicts {
		if test, err := ParseSQL(source); err != nil {
			t.Errorf("%s: %v", source, err)
		} else if test(&order) != want {
			t.Errorf("%s is not %v", source, want)
		}
	}
}

func TestBadSQLIsRefused(t *testing.T) {
	deep, long := strings.Repeat("(", 1000)+"a"+strings.Repeat(")", 1000), "a = '"+strings.Repeat("x", 5000)+"'"
	for _, source := range []string{"", "a =", "a = 'open", "(a", "a b", "a IN ()", "a LIKE b", "p.unknown = 1", deep, long} {
		if _, err := ParseSQL(source); err == nil {
			t.Errorf("%.40q was taken", source)
		}
	}
}

func FuzzSQL(f *testing.F) {
	for source := range verdicts {
		f.Add(source)
	}
	f.Fuzz(func(t *testing.T, source string) {
		test, err := ParseSQL(source)
		opposite, errOpposite := ParseSQL("NOT (" + source + ")")
		if err == nil && errOpposite == nil && test(&order) && opposite(&order) {
			t.Errorf("%q holds, and so does its negation", source)
		}
	})
}
