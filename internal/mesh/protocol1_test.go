package mesh

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"io"
	"strings"
	"testing"
)

// These were recorded from the release that speaks protocol 1.
const (
	newNode = `{"ID":"bc2d13e57fd0040676f0a0fb3031ac69","Name":"new","Boot":"298633eed974c6fce75b093aa7da028b","Address":"127.0.0.1:25011","Zone":"",` +
		`"Cluster":"","RAM":false,"HasData":false,`
	member = `{"ID":"b6819479a92baaa86746862739c64ace","Name":"a","Boot":"97de5aa7d1f3ffcc7504370d5101c0d8","Address":"127.0.0.1:25011","Zone":"",` +
		`"Cluster":"5d3539c8209f83fd3ae80b4c3a1539e7","RAM":false,"HasData":false,`

	newNodesProbe = newNode + `"Purpose":"probe","Wanted":""}`
	newNodesJoin  = newNode + `"Purpose":"join","Wanted":""}`
	membersProbe  = member + `"Purpose":"probe","Wanted":""}`
	membersLink   = member + `"Purpose":"link","Wanted":"1208fbeb45ed0bd130ce7fc1d80a9b95"}`
	membersAnswer = member + `"Refusal":"","Final":false,"Departed":false,"Busy":false,"Addresses":null}`
)

const upgradeStep = "Stop every node of the cluster, upgrade them all, and then start them"

func inProtocol1(greeting string) []byte {
	return append(binary.BigEndian.AppendUint32(nil, 1), framed([]byte(greeting))...)
}

func expectUpgradeStep(t *testing.T, c *Conn) {
	t.Helper()
	if _, err := Receive[None](c); !errors.Is(err, ErrVersion) || !strings.Contains(err.Error(), upgradeStep) {
		t.Fatalf("got %v", err)
	}
}

func TestAnOldNodesAnswerGivesTheUpgradeStep(t *testing.T) {
	expectUpgradeStep(t, sendAndLeave(t, inProtocol1(membersAnswer)))
}

// protocol1Answer is what the release acts on. It asks to join only a node that
// names a cluster, prints a refusal, and exits if that is final.
type protocol1Answer struct {
	Cluster, Refusal string
	Final, Departed  bool
}

// callAsOldNode returns the answer to a hello, and the version that it came in.
func callAsOldNode(t *testing.T, hello string) (version uint32, answer protocol1Answer) {
	t.Helper()
	dialled, accepted := connect(t)
	if _, err := dialled.secured.Write(inProtocol1(hello)); err != nil {
		t.Fatal(err)
	}
	expectUpgradeStep(t, accepted)
	if err := accepted.RefuseVersion(); err != nil {
		t.Fatal(err)
	}
	accepted.Close()
	reply, _ := io.ReadAll(dialled.secured) // It ends with no farewell.
	if len(reply) < 8 || int(binary.BigEndian.Uint32(reply[4:])) != len(reply)-8 {
		t.Fatalf("the release cannot frame %q", reply)
	}
	version = binary.BigEndian.Uint32(reply)
	if version == 1 && json.Unmarshal(reply[8:], &answer) != nil {
		t.Fatalf("the release cannot read %q", reply)
	}
	return version, answer
}

func TestAnOldNodeIsRefusedInWordsThatItPrints(t *testing.T) {
	for _, hello := range []string{newNodesProbe, newNodesJoin, membersLink} {
		version, answer := callAsOldNode(t, hello)
		if version != 1 || answer.Cluster == "" || !strings.Contains(answer.Refusal, upgradeStep) || !answer.Final || answer.Departed {
			t.Errorf("%s is answered in version %d with %+v", hello, version, answer)
		}
	}
}

// The release empties a cluster of one that hears of another cluster, to join that.
func TestAnOldMemberIsToldOfNoOtherCluster(t *testing.T) {
	if version, _ := callAsOldNode(t, membersProbe); version != maxVersion {
		t.Errorf("it is answered in version %d", version)
	}
}
