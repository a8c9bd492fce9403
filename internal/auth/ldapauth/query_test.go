package ldapauth

import (
	"strings"
	"testing"
)

func TestQueriesThatNeedNoServer(t *testing.T) {
	known := variables{"username": "a.*", "name": "abc", "permission": "read"}
	for source, want := range map[string]bool{
		"% A comment.\n{constant, true}.":                         true,
		`{'and', [{constant, true}, {constant, false}]}`:          false,
		`{'or', [{constant, false}, {constant, true}]}`:           true,
		`{match, "${name}", "^a\\w+"}`:                            true,
		`{match, "${name}", "^${username}"}`:                      false,
		`{for, [{name, <<"abc">>, {constant, true}}]}`:            true,
		`{'not', {for, [{permission, write, {constant, true}}]}}`: false,
	} {
		q, err := compileSetting("test", source, compile)
		if err != nil {
			t.Fatal(err)
		}
		if got, _ := q(nil, known); got != want {
			t.Errorf("%s is %t", source, got)
		}
	}
}

func TestMistakesAreNamed(t *testing.T) {
	for source, want := range map[string]string{
		`{in_group, “cn=x”}`:         "straight quotes",
		`{constant true}`:            "a comma or }",
		`{constant, true} x`:         "the end",
		`{'or', [{in_groups, "x"}]}`: "{in_groups, …}",
		`{equals, "a", b}`:           "in a comparison",
		strings.Repeat("[", 1000):    "32 deep",
	} {
		if _, err := compileSetting("test", source, compile); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40s: got %v, want %s", source, err, want)
		}
	}
}

func FuzzQuery(f *testing.F) {
	f.Add(`{for, [{resource, queue, {'or', [{in_group_nested, "cn=a", "member", subtree}, {match, {attribute, "d", "a"}, "x"}]}}]}`)
	f.Add(`[{administrator, {constant, false}}]`)
	f.Fuzz(func(t *testing.T, source string) {
		if q, err := compileSetting("test", source, compile); err == nil && q == nil {
			t.Fatalf("%q gives no query and no error", source)
		}
		_, _ = compileSetting("test", source, compileTags) // It must not panic.
	})
}
