package admin

import (
	"fmt"
	"math"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/cluster"
)

func TestANodeOnItsOwnIsTheOneMember(t *testing.T) {
	a := newAPI(t, broker.Options{DiskFreeLimit: math.MaxInt64})
	a.handler = NewHandler(a.broker, Options{NodeName: "w@h"})
	a.expect(request("guest", "GET cluster", ""), 200, `{"clustered":false,"node":"w@h","leader":"w@h","members":[{"name":"w@h"`)
	a.expect(request("guest", "GET nodes", ""), 200, `[{"name":"w@h","type":"disc","running":true,"mem_alarm":false,"disk_free_alarm":true,`)
	a.expect(request("guest", "GET nodes/w%40h", ""), 200, `{"name":"w@h"`)
	for _, line := range []string{"DELETE cluster/nodes/%s", "POST cluster/nodes/%s/forget", "PUT cluster/nodes/%s/type"} {
		a.expect(request("guest", fmt.Sprintf(line, "w@h"), anyBody), 400, "on its own")
		a.expect(request("guest", fmt.Sprintf(line, "other"), anyBody), 404, "no such node")
	}
}

// recordedMembership notes what it is asked, and answers with err.
type recordedMembership struct {
	asked []string
	err   error
}

func (m *recordedMembership) note(what ...any) error {
	m.asked = append(m.asked, strings.TrimSpace(fmt.Sprintln(what...)))
	return m.err
}

func (m *recordedMembership) Status() cluster.Status { return cluster.Status{} }
func (m *recordedMembership) Remove(name string, force bool) error {
	return m.note("remove", name, force)
}
func (m *recordedMembership) Forget(name string) error            { return m.note("forget", name) }
func (m *recordedMembership) SetType(name string, ram bool) error { return m.note("ram", name, ram) }

func TestMembershipRoutes(t *testing.T) {
	a, m := newAPI(t, broker.Options{}), new(recordedMembership)
	a.handler = NewHandler(a.broker, Options{Cluster: m})
	a.expect(request("guest", "GET cluster", ""), 200, `"clustered":true`)
	a.expect(request("guest", "DELETE cluster/nodes/a", ""), 204, "")
	a.expect(request("guest", "DELETE cluster/nodes/a?force=true", ""), 204, "")
	a.expect(request("guest", "DELETE cluster/nodes/a?force=maybe", ""), 400, "true or false")
	a.expect(request("guest", "POST cluster/nodes/a%2Fb/forget", ""), 204, "")
	a.expect(request("guest", "PUT cluster/nodes/a/type", `{"type": "ram"}`), 204, "")
	a.expect(request("guest", "PUT cluster/nodes/a/type", `{"type": "disc"}`), 204, "")
	a.expect(request("guest", "PUT cluster/nodes/a/type", `{"type": "tape"}`), 400, "disc or ram")
	a.expect(request("guest", "PUT cluster/nodes/a/type", `{}`), 400, "type")
	if want := []string{"remove a false", "remove a true", "forget a/b", "ram a true", "ram a false"}; !slices.Equal(m.asked, want) {
		t.Errorf("asked %q, want %q", m.asked, want)
	}
	m.err = fmt.Errorf("%w: 1 of 3", broker.ErrNoMajority)
	a.expect(request("guest", "DELETE cluster/nodes/a", ""), http.StatusServiceUnavailable, m.err.Error())
}
