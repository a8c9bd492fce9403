package cluster

import (
	"errors"
	"fmt"
	"log/slog"
	"math"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/warrenmq/warren/internal/meta"
	"github.com/warrenmq/warren/internal/vfs/simfs"
	"github.com/warrenmq/warren/replication"
)

func TestAuthorityNeedsAMajorityFromNoLaterTerm(t *testing.T) {
	const term, lease = 5, 100
	for name, c := range map[string]struct {
		voters  string
		reports map[string]termReport
		want    time.Duration
	}{
		"alone":                       {"a", nil, math.MaxInt64},
		"with no answer":              {"abc", nil, 0},
		"from the later of two":       {"abc", map[string]termReport{"b": {term, 10}, "c": {term - 1, 30}}, 130},
		"not from a later term":       {"abc", map[string]termReport{"b": {term, 10}, "c": {term + 1, 30}}, 110},
		"not from a node with no say": {"abc", map[string]termReport{"d": {term, 10}}, 0},
		"from the second of four":     {"abcde", map[string]termReport{"b": {term, 10}, "c": {term, 30}, "d": {term, 20}}, 120},
		"with no vote of its own":     {"bc", map[string]termReport{"b": {term, 10}, "c": {term, 30}}, 110},
	} {
		if got := authorityEnd("a", term, strings.Split(c.voters, ""), c.reports, lease); got != c.want {
			t.Errorf("%s: got %d, want %d", name, got, c.want)
		}
	}
}

func TestCommandsThatArriveDuringACommitShareTheNext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var entries []string
		b := &batcher{env: newEnv(time.Second, slog.Default()), publish: func(push) {}}
		b.commit = func(command []byte) (push, error) {
			time.Sleep(time.Second)
			entries = append(entries, fmt.Sprint(len(command)))
			if len(command) == maxBatchBytes {
				return push{}, errors.New("the leader has changed")
			}
			return push{Index: uint64(len(entries))}, nil
		}
		var proposing sync.WaitGroup
		sizes := []int{1, 2, 3, maxBatchBytes, 4}
		outcomes := make([]string, len(sizes))
		for i, size := range sizes {
			proposing.Go(func() {
				index, err := b.replicate(make([]byte, size))
				outcomes[i] = fmt.Sprint(index, err != nil)
			})
			synctest.Wait()
		}
		proposing.Wait()
		time.Sleep(lingerTime)
		if !slices.Equal(entries, []string{"1", "5", fmt.Sprint(maxBatchBytes), "4"}) || strings.Join(outcomes, ",") != "1 false,2 false,2 false,0 true,4 false" {
			t.Fatalf("the entries are %v, and the outcomes %v", entries, outcomes)
		}
	})
}

func TestBalanceLeaders(t *testing.T) {
	able := replication.Status{Intact: true, Member: replication.Member{Voter: true}}
	leads, lacking := able, able
	leads.Leads, lacking.Missing = true, 1
	groups := []groupStatus{{"a": able, "b": able}}
	for range 5 {
		groups = append(groups, groupStatus{"a": leads, "b": able, "c": lacking})
	}
	if got := strings.Join(balanceLeaders(groups), ","); got != ",b,b,a,a,a" {
		t.Fatalf("got %s", got)
	}
}

func TestTheOldestVersionFounds(t *testing.T) {
	nodes := []probed{{greeting: greeting{ID: "a", MaxLevel: 3}}, {greeting: greeting{ID: "b", MaxLevel: 2}}, {greeting: greeting{ID: "c", MaxLevel: 1, RAM: true}}}
	if got := slices.MinFunc(nodes, compareFounders).ID; got != "b" {
		t.Fatalf("got %s", got)
	}
}

func TestANodeThatDoesNotSupportTheLevelIsRefused(t *testing.T) {
	n := boot(t, "a", simfs.New(1))
	self := n.greeter.self()
	const want = `at feature level 2, and node "old" supports up to 1: upgrade that node`
	old := greeting{ID: "old", Name: "old", Cluster: self.Cluster, MaxLevel: 1}
	for what, err := range map[string]error{"joining": n.Admin().admit(&old), "linking": n.parts.connector.checkCaller(&hello{From: old, Purpose: linking, Wanted: self.ID}, &self)} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v", what, err)
		}
	}
	n.parts.connector.leaveIfOutdated(&greeting{Cluster: "another", Level: meta.MaxFeatureLevel + 1})
	must(t, n.Err())
	n.parts.connector.leaveIfOutdated(&greeting{Cluster: self.Cluster, Level: meta.MaxFeatureLevel + 1})
	if n.Err() == nil {
		t.Error("a node goes on in a cluster whose level it does not support")
	}
}
