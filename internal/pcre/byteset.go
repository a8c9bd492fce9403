package pcre

import (
	"fmt"
	"strings"
	"unicode"
)

// byteSet is the bytes that one position of a pattern accepts.
type byteSet [256]bool

// spans makes a set from pairs of a first and a last byte.
func spans(pairs string) (set byteSet) {
	for i := 0; i < len(pairs); i += 2 {
		set.addRange(pairs[i], pairs[i+1])
	}
	return set
}

const (
	upperSpans = "AZ\xc0\xd6\xd8\xde"
	lowerSpans = "az\xaa\xaa\xb5\xb5\xba\xba\xdf\xf6\xf8\xff"
	// caseDistance is from a capital to its small letter, in Latin-1 as in ASCII.
	caseDistance = 'a' - 'A'
)

// posixClasses are as Erlang builds PCRE, where ascii too means Latin-1.
var posixClasses = map[string]byteSet{
	"alnum":  spans(upperSpans + lowerSpans + "09"),
	"alpha":  spans(upperSpans + lowerSpans),
	"ascii":  spans("\x00\xff"),
	"blank":  spans("\t\t  "),
	"cntrl":  spans("\x00\x1f\x7f\x9f"),
	"digit":  spans("09"),
	"graph":  spans("!~\xa0\xff"),
	"lower":  spans(lowerSpans),
	"print":  spans(" ~\xa0\xff"),
	"punct":  spans("!/:@[`{~\xa0\xa9\xab\xb4\xb6\xb9\xbb\xbf\xd7\xd7\xf7\xf7"),
	"space":  spans("\t\r  "),
	"upper":  spans(upperSpans),
	"word":   spans(upperSpans + lowerSpans + "09__"),
	"xdigit": spans("09AFaf"),
}

// escapeClasses are by the letter after the backslash. Its capital means the other bytes.
var escapeClasses = map[byte]byteSet{
	'd': posixClasses["digit"],
	'h': spans("\t\t  \xa0\xa0"),
	's': posixClasses["space"],
	'v': spans("\n\r\x85\x85"),
	'w': posixClasses["word"],
}

var (
	anyByte    = spans("\x00\xff")
	notNewline = spans("\n\n").inverse()
	capitals   = spans(upperSpans)
)

// propertyClass returns the bytes that have a Unicode category or script, as code points.
func propertyClass(name string) (set byteSet, known bool) {
	table := unicode.Scripts[name]
	if category := unicode.Categories[name]; category != nil && name != "LC" {
		table = category
	}
	if table == nil {
		return set, false
	}
	for b := range set {
		set[b] = unicode.Is(table, rune(b))
	}
	return set, true
}

func (s *byteSet) addRange(first, last byte) {
	for b := int(first); b <= int(last); b++ {
		s[b] = true
	}
}

func (s *byteSet) add(other byteSet) {
	for b := range s {
		s[b] = s[b] || other[b]
	}
}

func (s byteSet) inverse() byteSet {
	for b := range s {
		s[b] = !s[b]
	}
	return s
}

// folded adds the other case of each letter.
func (s byteSet) folded() byteSet {
	for b, isCapital := range capitals {
		if isCapital && (s[b] || s[b+caseDistance]) {
			s[b], s[b+caseDistance] = true, true
		}
	}
	return s
}

// String returns a class that both engines read alike.
func (s byteSet) String() string {
	var ranges strings.Builder
	for first := 0; first < len(s); first++ {
		if !s[first] {
			continue
		}
		last := first
		for last+1 < len(s) && s[last+1] {
			last++
		}
		fmt.Fprintf(&ranges, `\x%02x-\x%02x`, first, last)
		first = last
	}
	if ranges.Len() == 0 {
		return `[^\x00-\xff]`
	}
	return "[" + ranges.String() + "]"
}
