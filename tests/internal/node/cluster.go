package node

import (
	"encoding/json"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/warrenmq/warren/internal/cluster"
	"github.com/warrenmq/warren/tests/internal/client"
)

// Cookie is the one that members have unless a test sets another.
const Cookie = "the-cookie-of-the-test-cluster"

// Member is a broker with a cluster port, which stays the same across restarts.
type Member struct {
	*Node
	Name string
	// Listen is its cluster port, and Advertise where the others are told to find it.
	Listen, Advertise string
	CookieFile        string
	// Tick is the net_ticktime that Join gives it.
	Tick time.Duration
}

// NewMember returns a member that has yet to Begin.
func NewMember(t testing.TB, name string) *Member {
	t.Helper()
	address := ReserveAddress(t)
	m := &Member{Node: New(t, Options{}), Name: name, Listen: address, Advertise: address, Tick: 2 * time.Second}
	m.CookieFile = filepath.Join(m.dir, "cookie")
	m.SetCookies(Cookie)
	return m
}

// NewMembers returns a member for each name.
func NewMembers(t testing.TB, names ...string) (members []*Member) {
	t.Helper()
	for _, name := range names {
		members = append(members, NewMember(t, name))
	}
	return members
}

// SetCookies writes the member's cookie file.
func (m *Member) SetCookies(cookies ...string) {
	m.t.Helper()
	if err := os.WriteFile(m.CookieFile, []byte(strings.Join(cookies, "\n")), 0o600); err != nil {
		m.t.Fatal(err)
	}
}

// Join adds the flags that make it a member, with these on its list.
func (m *Member) Join(listed ...*Member) *Member {
	m.Options.Flags = append(m.Options.Flags, "--node-name", m.Name, "--cluster-listen", m.Listen,
		"--cluster-advertise", m.Advertise, "--cookie-file", m.CookieFile, "--net-ticktime", m.Tick.String())
	var addresses []string
	for _, other := range listed {
		addresses = append(addresses, other.Advertise)
	}
	if len(addresses) > 0 {
		m.Options.Flags = append(m.Options.Flags, "--join", strings.Join(addresses, ","))
	}
	return m
}

// Form starts members all at once with the same list, and waits until they are one cluster.
func Form(members ...*Member) {
	for _, m := range members {
		m.Join(members...).Begin()
	}
	AwaitCluster(members...)
}

// AwaitCluster waits until each of these is current, has one leader, and sees these and no other members running.
func AwaitCluster(members ...*Member) {
	t := members[0].t
	t.Helper()
	for _, m := range members {
		m.AwaitReady()
	}
	client.Eventually(t, "the members to agree", func() bool {
		leader := members[0].Status().Leader
		return leader != "" && !slices.ContainsFunc(members, func(m *Member) bool { return !m.sees(leader, members) })
	})
}

func (m *Member) sees(leader string, members []*Member) bool {
	status := m.Status()
	running := slices.DeleteFunc(status.Members, func(seen cluster.Member) bool { return !seen.Running })
	return status.Current && status.Leader == leader && len(running) == len(members) &&
		!slices.ContainsFunc(running, func(seen cluster.Member) bool {
			return seen.Votes != (seen.Type == "disc") || !slices.ContainsFunc(members, func(m *Member) bool { return m.Name == seen.Name })
		})
}

// API returns the member's management API.
func (m *Member) API() client.API { return client.API{T: m.t, URL: m.HTTPURL()} }

// Dial connects a client to the member.
func (m *Member) Dial() *client.Client {
	m.t.Helper()
	return client.Dial(m.t, m.URL())
}

// Status returns the cluster as the member sees it.
func (m *Member) Status() (status cluster.Status) {
	m.t.Helper()
	if err := json.Unmarshal(m.API().Expect(http.StatusOK, http.MethodGet, "/api/cluster", nil), &status); err != nil {
		m.t.Fatal(err)
	}
	return status
}

// KillAll kills members at the same moment, as nearly as it can.
func KillAll(members ...*Member) {
	var killing sync.WaitGroup
	for _, m := range members {
		killing.Go(m.Kill)
	}
	killing.Wait()
}
