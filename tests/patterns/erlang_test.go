//go:build external && linux

package patterns

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/warrenmq/warren/internal/pcre"
	"github.com/warrenmq/warren/tests/internal/rabbit"
)

var (
	seed  = flag.Uint64("seed", 1, "the seed of the generated patterns")
	count = flag.Int("patterns", 10_000, "how many patterns to generate")
)

var (
	atoms = strings.Fields(`a a a b b b A B c 1 - _ é ê É . . \. \- \\ \n \t \x41 \xc3 \x{a9} \101 \0 \o{141} \cJ \e ] } { {,2} {a} # : \d \D \w \W \s \S
		\h \H \v \V \N \pL \p{Lu} \P{Ll} \p{^N} \p{Latin} [ab] [^a] [a-c] [^\W_] []a] [^]] [a-] [\w-.] [\d-a] [+--] [[:alpha:]] [[:^upper:]1] [\Qa-c\E] [é]
		[\b\n] [[a] [a-c-[b]] [A-a] \Qa.\E \Q\E \Q)|\E \E (?#c) \1 \1 \2 \g1 \g{-1} \k<n> (?P=n)`)
	assertions  = strings.Fields(`^ ^ $ $ \A \z \Z \b \B \G (?i) (?-i) (?m) (?s) (?x) (?U) (?i-s)`)
	openings    = strings.Fields(`( ( ( (?: (?: (?> (?= (?! (?<= (?<! (?i: (?-i: (?x: (?<n> (?P<m> (?'o'`)
	quantifiers = strings.Fields(`* + ? * + ? *? +? ?? *+ ++ ?+ {2} {0} {1,} {0,2} {1,2}? {2,3}+`)
	// noise is put anywhere, to reach what no grammar would produce.
	noise     = append(strings.Fields(`\ ( ) [ ] [: :] [. .] [^ - { } , | * + ? ^ $ \Q \E (? (* \x \c \g \k \p \K \R \X \8 \12 0 # < > = ! P i x`), " ", "\n")
	nameParts = []string{"a", "a", "a", "a", "b", "b", "b", "A", "B", "c", "1", "-", "_", ".", " ", "\n", "]", "é", "ê", "É", "\xe3", "\xa0", "\x85"}
)

type generator struct{ *rand.Rand }

func (g generator) pick(from []string) string { return from[g.IntN(len(from))] }

func (g generator) expression(depth int) string {
	var out strings.Builder
	for range 1 + g.IntN(3) {
		switch kind := g.IntN(12); {
		case kind == 0:
			out.WriteString("|")
			continue
		case kind <= 2:
			out.WriteString(g.pick(assertions))
			continue
		case kind <= 5 && depth > 0:
			out.WriteString(g.pick(openings) + g.expression(depth-1) + ")")
		case kind <= 8:
			out.WriteString(g.pick(atoms[:6]))
		default:
			out.WriteString(g.pick(atoms))
		}
		if g.IntN(3) == 0 {
			out.WriteString(g.pick(quantifiers))
		}
	}
	return out.String()
}

func (g generator) pattern() string {
	source := g.expression(3)
	if g.IntN(2) == 0 {
		source = "^" + source + g.expression(1) + "$"
	}
	for g.IntN(4) == 0 {
		at := g.IntN(len(source) + 1)
		source = source[:at] + g.pick(noise) + source[at:]
	}
	return source
}

func (g generator) names() (names []string) {
	for range 40 {
		var name string
		parts := nameParts[:7+g.IntN(2)*(len(nameParts)-7)]
		for range g.IntN(6) {
			name += g.pick(parts)
		}
		names = append(names, name)
	}
	return names
}

type sample struct {
	source string
	names  []string
}

// askErlang returns a line of testdata/match.escript for each sample.
func askErlang(t *testing.T, samples []sample) []string {
	var input strings.Builder
	for _, s := range samples {
		fmt.Fprintf(&input, "x%x", s.source)
		for _, name := range s.names {
			fmt.Fprintf(&input, " x%x", name)
		}
		input.WriteString("\n")
	}
	path := filepath.Join(t.TempDir(), "samples")
	if err := os.WriteFile(path, []byte(input.String()), 0o600); err != nil {
		t.Fatal(err)
	}
	out, err := exec.Command(rabbit.V4.Escript(t), "testdata/match.escript", path).CombinedOutput()
	answers := strings.Fields(string(out))
	if err != nil || len(answers) != len(samples) {
		t.Fatalf("%v, with %d answers for %d samples: %.500s", err, len(answers), len(samples), out)
	}
	return answers
}

// compare returns how many samples are valid, and how many of those Warren takes.
func compare(t *testing.T, samples []sample) (valid, taken int) {
	for i, answer := range askErlang(t, samples) {
		s := samples[i]
		pattern, err := pcre.Compile(s.source)
		if answer == "invalid" {
			if err == nil {
				t.Errorf("%q is taken, though PCRE refuses it", s.source)
			}
			continue
		}
		valid++
		if err != nil {
			continue
		}
		taken++
		for j, name := range s.names {
			if got := pattern.Matches(name); answer[j] != '2' && got != (answer[j] == '1') {
				t.Errorf("%q on %q: got %v", s.source, name, got)
				break
			}
		}
	}
	return valid, taken
}

func TestGeneratedPatternsMatchAsInRabbitMQ(t *testing.T) {
	g := generator{rand.New(rand.NewPCG(*seed, 0))}
	samples := make([]sample, *count)
	for i := range samples {
		samples[i] = sample{g.pattern(), g.names()}
	}
	valid, taken := compare(t, samples)
	t.Logf("PCRE takes %d of %d patterns, and Warren %d of those", valid, len(samples), taken)
	if 4*taken < 3*valid {
		t.Error("too many valid patterns are refused")
	}
}

func TestEveryClassHasRabbitMQsBytes(t *testing.T) {
	sources := strings.Fields(`. (?s). \N \d \h \s \v \w \W \b \B \p{Latin} \p{Common} \p{Greek}`)
	for name := range strings.FieldsSeq("alnum alpha ascii blank cntrl digit graph lower print punct space upper word xdigit") {
		sources = append(sources, "[[:"+name+":]]", "[[:^"+name+":]]")
	}
	for name := range strings.FieldsSeq("C Cc Cf Cn Co Cs L Ll Lm Lo Lt Lu M N Nd Nl No P Pc Pd Pe Pf Pi Po Ps S Sc Sk Sm So Z Zl Zp Zs") {
		sources = append(sources, `\p{`+name+`}`, `[^\p{`+name+`}]`)
	}
	var bytes []string
	for b := range 256 {
		bytes = append(bytes, string([]byte{byte(b)}))
		sources = append(sources, fmt.Sprintf(`\x%02x`, b), fmt.Sprintf(`[^\x%02x]`, b))
	}
	var samples []sample
	for _, source := range sources {
		samples = append(samples, sample{source, bytes}, sample{"(?i)" + source, bytes})
	}
	if _, taken := compare(t, samples); taken != len(samples) {
		t.Errorf("took %d of %d", taken, len(samples))
	}
}
