package auth

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/meta"
)

func userWith(t *testing.T, name, algorithm, password string) *meta.User {
	t.Helper()
	hashed, err := HashPassword(algorithm, password)
	if err != nil {
		t.Fatal(err)
	}
	return &meta.User{Name: name, PasswordHash: hashed, HashingAlgorithm: algorithm}
}

func TestAuthenticate(t *testing.T) {
	d := NewDirectory(Options{LoopbackUsers: []string{"local"}, LoopbackLogin: Credentials{User: "seed", Password: "built-in"}})
	d.PutUser(userWith(t, "old", MD5Hashing, "p"))
	d.PutUser(userWith(t, "local", "", "p"))
	d.PutUser(userWith(t, "seed", "", "built-in"))
	d.PutUser(userWith(t, "blank", "", ""))
	d.PutUser(&meta.User{Name: "certified"})
	for credentials, want := range map[Credentials]bool{
		{User: "old", Password: "p"}:                         true,
		{User: "old", Password: "q"}:                         false,
		{User: "unknown", Certified: true}:                   false,
		{User: "certified", Certified: true}:                 true,
		{User: "certified"}:                                  false,
		{User: "blank"}:                                      false,
		{User: "local", Password: "p"}:                       false,
		{User: "local", Certified: true}:                     false,
		{User: "local", Password: "p", Loopback: true}:       true,
		{User: "seed", Password: "built-in"}:                 false,
		{User: "seed", Password: "built-in", Loopback: true}: true,
	} {
		if _, err := d.Authenticate(credentials); (err == nil) != want {
			t.Errorf("%+v gave %v", credentials, err)
		}
	}
	d.PutUser(userWith(t, "seed", "", "changed"))
	if _, err := d.Authenticate(Credentials{User: "seed", Password: "changed"}); err != nil {
		t.Errorf("a changed password is still kept to this machine: %v", err)
	}
}

func TestAPrincipalFollowsItsUserAndNoSuccessor(t *testing.T) {
	d := NewDirectory(Options{})
	user := &meta.User{Name: "u", Tags: []string{AdministratorTag}}
	granted := &meta.Permission{VHost: "/", User: "u", Read: "^orders"}
	d.PutUser(user)
	p := d.Principal("u")
	if p.MayEnter("/") {
		t.Error("it may enter with no permission")
	}
	d.PutPermission(granted)
	if !p.May(Read, Resource{"queue", "/", "orders.new"}) || p.May(Read, Resource{"queue", "/", "other"}) || p.May(Write, Resource{"queue", "/", "orders"}) || p.May(Read, Resource{"queue", "elsewhere", "orders"}) {
		t.Error("its rights are not those of its permission")
	}
	d.RemovePermission(granted)
	d.RemoveUser("u")
	d.PutUser(user)
	d.PutPermission(granted)
	if p.MayEnter("/") || p.HasTag(AdministratorTag) || !d.Principal("u").MayEnter("/") {
		t.Error("a new user's rights did not go to that user alone")
	}
}

func TestAnExpiredPrincipalMayDoNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := NewPrincipal("", Operator("/").proof.Load().grants, time.Now().Add(time.Minute))
		for _, want := range []bool{true, false} {
			if p.MayEnter("/") != want || p.May(Write, Resource{"queue", "/", "x"}) != want || p.HasTag(ImpersonatorTag) != want {
				t.Errorf("with %s left, want %t", time.Until(p.Expires()), want)
			}
			time.Sleep(time.Minute)
		}
	})
}

func TestPermissionsFailClosed(t *testing.T) {
	p := newPermission("(", "", `^(?!amq\.).*`)
	if p.Allows(Configure, "") || p.Allows(Write, "q") {
		t.Error("an invalid or empty permission granted access")
	}
	if !p.Allows(Read, "orders") || p.Allows(Read, "amq.gen-1") {
		t.Error("look-ahead is not honoured")
	}
}

func TestATopicPermissionTakesANameAsText(t *testing.T) {
	d := NewDirectory(Options{})
	d.PutUser(&meta.User{Name: "a.*"})
	d.PutTopicPermission(&meta.TopicPermission{VHost: "/", User: "a.*", Exchange: "x", Write: "^{username}$"})
	p := d.Principal("a.*")
	allows := p.Topics("/", "x")
	if !allows(Write, "a.*") || allows(Write, "another") || p.Topics("/", "y") != nil || p.MayEnter("/") {
		t.Error("it does not cover just its own key on its own exchange")
	}
}

func TestCheckUser(t *testing.T) {
	for want, user := range map[string]*meta.User{
		"not base64":      {PasswordHash: "!"},
		"unknown hashing": {HashingAlgorithm: "rot13"},
		"not max-queues":  {Limits: message.Table{}.With("max-queues", message.Int32(1))},
	} {
		if err := CheckUser(user); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
