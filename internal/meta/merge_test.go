package meta

import (
	"bytes"
	"testing"

	"github.com/warrenmq/warren/segment"
)

// branch is a cluster's metadata, with one command for each change.
type branch struct{ State }

func (b *branch) do(changes ...Change) {
	for _, change := range changes {
		b.Apply([]Change{{Put, &Progress{Index: b.Applied() + 1}}, change})
	}
}

func (b *branch) copy(t *testing.T) *branch {
	state, err := Load(b.Snapshot())
	if err != nil || !bytes.Equal(state.Snapshot(), b.Snapshot()) {
		t.Fatalf("a snapshot does not come back as it was: %v", err)
	}
	return &branch{state}
}

func TestMerge(t *testing.T) {
	user := func(hash string, tags ...string) *User { return &User{Name: "u", PasswordHash: hash, Tags: tags} }
	permit := func(configure, write, read string) *Permission { return &Permission{"/", "u", configure, write, read} }
	policy := func(value string) *Parameter {
		return &Parameter{VHost: "/", Component: "policy", Name: "p", JSON: value}
	}
	queue := &Queue{VHost: "/", Name: "q", Durable: true, Log: segment.LogID{1}, Node: "a"}
	topic := &TopicPermission{"/", "u", "amq.topic", "^own$", "^own$"}
	other := &User{Name: "other"}
	type changes = []Change
	for name, test := range map[string]struct {
		one, another changes
		// Want is what the key has afterwards, whichever side is merged into the other.
		key  Key
		want Entity
	}{
		"a deletion":                    {changes{{Delete, user("")}}, nil, UserKey("u"), nil},
		"a deletion beats a change":     {changes{{Delete, user("")}}, changes{{Put, user("new")}}, UserKey("u"), nil},
		"a user who is made again":      {changes{{Delete, user("")}}, changes{{Delete, user("")}, {Put, user("new")}}, UserKey("u"), user("new")},
		"a new user":                    {changes{{Put, other}}, nil, other.Key(), other},
		"one who came and went":         {changes{{Put, other}, {Delete, other}}, nil, other.Key(), nil},
		"a password beside a demotion":  {changes{{Put, user("new", "admin")}}, changes{{Put, user("old")}}, UserKey("u"), user("new")},
		"a password is taken away":      {changes{{Put, user("new", "admin")}}, changes{{Put, user("", "admin")}}, UserKey("u"), user("", "admin")},
		"the same again is no change":   {changes{{Put, user("new", "admin")}}, changes{{Put, user("old", "admin")}}, UserKey("u"), user("new", "admin")},
		"a revocation beats a change":   {changes{{Delete, permit("", "", "")}}, changes{{Put, permit("a", "b", "c")}}, permit("", "", "").Key(), nil},
		"two narrowings":                {changes{{Put, permit("a", ".*", "b")}}, changes{{Put, permit("a", "c", "d")}}, permit("", "", "").Key(), permit("a", "c", "^$")},
		"a topic permission is dropped": {changes{{Delete, topic}}, nil, topic.Key(), nil},
		"a policy is changed":           {changes{{Put, policy("2")}}, nil, policy("").Key(), policy("2")},
		"a policy is deleted":           {changes{{Delete, policy("")}}, nil, policy("").Key(), nil},
	} {
		for _, sides := range [][2]changes{{test.one, test.another}, {test.another, test.one}} {
			base := new(branch)
			base.do(changes{
				{Put, &Epoch{Term: 1}}, {Put, &Node{ID: "a"}}, {Put, &VHost{Name: "/"}}, {Put, user("old", "admin")},
				{Put, permit(".*", ".*", ".*")}, {Put, topic}, {Put, policy("1")}, {Put, queue},
			}...)
			ours, theirs := base.copy(t), base.copy(t)
			ours.do(sides[0]...)
			theirs.do(sides[1]...)
			ours, theirs = ours.copy(t), theirs.copy(t)
			ours.do(ours.Merge(&theirs.State, base.Applied(), "a")...)
			if got := ours.Get(test.key); (got != nil || test.want != nil) && !isSame(got, test.want) {
				t.Errorf("%s: got %+v, want %+v", name, got, test.want)
			}
			if again := ours.Merge(&theirs.State, base.Applied(), "a"); len(again) > 0 {
				t.Errorf("%s: a second merge makes the changes %+v", name, again)
			}
		}
	}
}

func TestAMergeDeletesNoQueueAndBringsBackThoseThatWereLost(t *testing.T) {
	queue := func(name string, log byte) *Queue {
		return &Queue{VHost: "/", Name: name, Durable: true, Log: segment.LogID{log}, Node: "a"}
	}
	base := new(branch)
	base.do([]Change{{Put, &Epoch{Term: 1}}, {Put, &Node{ID: "a"}}, {Put, &VHost{Name: "/"}}, {Put, queue("kept", 1)}, {Put, queue("deleted", 2)}}...)
	ours, theirs := base.copy(t), base.copy(t)
	ours.do([]Change{{Delete, queue("deleted", 2)}, {Put, queue("twice", 3)}}...)
	theirs.do([]Change{{Delete, queue("kept", 1)}, {Put, queue("twice", 4)}, {Put, queue("lost", 5)}}...)
	ours.do(ours.Merge(&theirs.State, base.Applied(), "a")...)

	var names, lost string
	for _, q := range ours.List(KindQueue) {
		names += q.Key().Name + " "
	}
	for _, q := range ours.LostLogs(&theirs.State, base.Applied(), "a") {
		lost += q.Key().Name + " "
	}
	if names != "kept lost twice " || lost != "lost twice " || len(ours.LostLogs(&theirs.State, base.Applied(), "b")) > 0 {
		t.Fatalf("the queues are %q, and the lost logs %q", names, lost)
	}
}
