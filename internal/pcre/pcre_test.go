package pcre

import (
	"errors"
	"strings"
	"testing"
)

// Each result here is also Erlang's. tests/patterns compares the two on generated patterns.
var examples = []struct{ source, matching, other string }{
	{`^(?!\Qsecret.\E).*`, "secretx", "secret.x"},
	{`^app\.[a-z]++$`, "app.x", "app.1"},
	{`^(a++a|b)`, "b", "aa"},
	{`^(?>a|ab)c`, "ac", "abc"},
	{`(?<!\.dead|\.x)$`, "q", "q.dead"},
	{`^q$`, "q\n", "q\n\n"},
	{`(?m)^$`, "a\n\nb", "a\n"},
	{`^..$`, "é", "éé"},
	{`^\w+$`, "ê", "é"},
	{`a\b`, "a\xa9", "aé"},
	{`(?i)^k\xe9`, "K\xc9", "\u212a\xe9"},
	{`^[\w-.]+$`, "a-b.c", "a,b"},
	{`^[]a[:digit:]\Q^-\E]+$`, "]a1^-", "b"},
	{`^a{,2}$`, "a{,2}", "aa"},
	{`^\v\h$`, "\n\xa0", "vh"},
	{`^(?<n>a|b)\.\k<n>\g{-1}\1$`, "a.aaa", "a.bbb"},
	{"(?x) ^ a \\  b + # a comment\n $", "a bb", "ab"},
	{`^(a(?i)b|c)d`, "Cd", "cD"},
	{`^\101\x42\o{103}\cj\p{Lu}`, "ABC\nD", "ABC\nd"},
	{`^a{1001}`, strings.Repeat("a", 1001), "a"},
	{`^(a+)+$`, "aa", strings.Repeat("a", 200) + "b"},
}

func TestExamples(t *testing.T) {
	for _, e := range examples {
		p, err := Compile(e.source)
		if err != nil {
			t.Error(err)
			continue
		}
		for name, want := range map[string]bool{e.matching: true, e.other: false} {
			if got, err := p.Match(name); got != want || err != nil {
				t.Errorf("%q on %q: got %v, %v", e.source, name, got, err)
			}
		}
	}
}

func TestRefusals(t *testing.T) {
	for source, want := range map[string]string{
		`(a`: "a ) is missing", `a)`: "closes no group", `[a`: "a ] is missing", `*.dead`: "nothing to repeat", `a{2}{3}`: "nothing to repeat",
		`^*`: "quantifier on an anchor", `a{2,1}`: "out of order", `a{65536}`: "above 65535", `[b-a]`: "out of order", `[a-\d]`: "ends in a class",
		`[:alpha:]`: "inside brackets", `[[:nope:]]`: "[:nope:]", `a\`: "ends in a backslash", "a\x00b": "zero byte", `\x{100}`: "fit in a byte",
		`(?<=a*)b`: "fixed length", `(a)?(?(1)b)`: "conditional", `(a(?1)?)`: "recursion", `(*UTF8)a`: "verbs", `(?|a)`: `"(?|a"`,
		`\1(a)`: "back reference", `(?<n>a)(?<n>b)`: "two groups", `a\Kb`: `\K`, `\p{Nope}`: `\p{Nope}`, `(a{1000}){1000}`: "repeats more",
		strings.Repeat("(", maxDepth+1): "nested", strings.Repeat("a", MaxBytes+1): "longer",
	} {
		if _, err := Compile(source); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q: got %v, want %q", source, err, want)
		}
	}
}

func TestAMatchThatBacktracksWithoutEndFails(t *testing.T) {
	p, err := Compile(`^(?!(a|aa)+b)`)
	if err != nil {
		t.Fatal(err)
	}
	if matched, err := p.Match(strings.Repeat("a", 200)); matched || !errors.Is(err, ErrTimeout) {
		t.Errorf("got %v, %v", matched, err)
	}
}

// FuzzCompile checks that the two engines agree, and that any text can be quoted.
func FuzzCompile(f *testing.F) {
	for _, e := range examples[:len(examples)-2] {
		f.Add(e.source, e.matching)
	}
	f.Fuzz(func(t *testing.T, source, name string) {
		if quoted, err := Compile(`\A` + Quote(name) + `\z`); err == nil && !quoted.Matches(name) {
			t.Errorf("%q does not match itself", name)
		}
		p, err := Compile(source)
		if err != nil {
			return
		}
		usual := p.Matches(name)
		p.linear = nil
		if exact, err := p.Match(name); !errors.Is(err, ErrTimeout) && (err != nil || exact != usual) {
			t.Errorf("%q on %q: %v, but by backtracking %v, %v", source, name, usual, exact, err)
		}
	})
}
