package architecture

import (
	"go/ast"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// layers is the diagram in docs/architecture.md, from the top. Each path stands for the packages below it too.
var layers = [][]string{
	{"cmd", "bench", "internal/cli", "internal/rabbitctl", "internal/migrate", "internal/server"},
	{"amqp", "internal/socket", "internal/streamproto", "internal/admin", "internal/link", "internal/amqpclient", "internal/streamclient", "internal/metrics", "internal/backup", "internal/definitions", "internal/repair"},
	{"internal/cluster"},
	{"internal/broker"},
	{"internal/unacked", "internal/routing", "internal/auth", "internal/policy"},
	{"internal/queue", "internal/stream", "internal/meta"},
	{"internal/msglog", "internal/dedup"},
	{"replication", "internal/bodytransfer", "internal/mesh", "internal/statelog"},
	{"pager", "index", "segment"},
	{
		"internal/message", "internal/amqptype", "internal/body", "parity", "internal/field", "internal/stats", "internal/wake", "internal/vfs",
		"internal/config", "internal/pcre", "internal/textfile", "internal/certname", "internal/control",
	},
}

// layerOf returns -1 for a package that is in no layer.
func layerOf(path string) int {
	return slices.IndexFunc(layers, func(roots []string) bool { return within(path, roots...) })
}

func TestNoImportPointsUp(t *testing.T) {
	for _, path := range find(t, "cmd/warren").Deps {
		p := find(t, path)
		if !p.own {
			continue
		}
		if layerOf(path) < 0 {
			t.Errorf("%s is in no layer: add it here and to docs/architecture.md", path)
		}
		for _, imported := range p.Imports {
			if layer := layerOf(imported); find(t, imported).own && 0 <= layer && layer < layerOf(path) {
				t.Errorf("%s imports %s, which is above it", path, imported)
			}
		}
	}
}

func TestTheQueuesMachineIsPure(t *testing.T) {
	fsm := find(t, "internal/queue/fsm")
	computing := []string{"cmp", "container/heap", "encoding/binary", "errors", "iter", "maps", "math", "math/bits", "slices", "sort", "strings", "internal/field"}
	// These packages also do I/O or count atomically, so the machine may name only their plain values.
	values := map[string]*regexp.Regexp{
		"fmt":     regexp.MustCompile(`^(Errorf|Sprintf)$`),
		"message": regexp.MustCompile(`^(Message|KeySource)$`),
		"index":   regexp.MustCompile(`^(Set|Run|One|AppendRun|MaxPieceBytes)$`),
		"segment": regexp.MustCompile(`^(Batch|Record|Mark|Message|MessageID|Publish|Lane|LogID|MaxPayloadBytes|MaxEnvelopeBytes|FramingBytes|Flag\w+|Kind\w+)$`),
		"stats":   regexp.MustCompile(`^(Exit|Damaged|Expired|Overflowed|Purged|Moved|Duplicate|Rejected|DeliveryLimit|DeadLetter\w+)$`),
	}
	for _, imported := range fsm.Imports {
		if !slices.Contains(computing, imported) && values[path.Base(imported)] == nil {
			t.Errorf("the machine imports %s", imported)
		}
	}
	fsm.inspect(func(node ast.Node) {
		switch node := node.(type) {
		case *ast.ImportSpec:
			if node.Name != nil {
				t.Errorf("%s: a renamed import hides what the machine uses", where(node))
			}
		case *ast.GoStmt, *ast.ChanType, *ast.SelectStmt:
			t.Errorf("%s: the machine is concurrent", where(node))
		case *ast.SelectorExpr:
			qualifier, ok := node.X.(*ast.Ident)
			if !ok {
				return
			}
			if allowed := values[qualifier.Name]; allowed != nil && !allowed.MatchString(node.Sel.Name) {
				t.Errorf("%s: the machine uses %s.%s", where(node), qualifier.Name, node.Sel.Name)
			}
		}
	})
}

func TestAQueueDoesNotKnowWhetherItIsReplicated(t *testing.T) {
	replicated := regexp.MustCompile(`(?i)replica|raft|follower|quorum`)
	for _, path := range []string{"internal/queue", "internal/queue/fsm"} {
		p := find(t, path)
		for _, imported := range p.Imports {
			if within(imported, "replication") {
				t.Errorf("%s imports %s", path, imported)
			}
		}
		p.inspect(func(node ast.Node) {
			if name, ok := node.(*ast.Ident); ok && replicated.MatchString(name.Name) {
				t.Errorf("%s: a queue names %s", where(node), name.Name)
			}
		})
	}
}

var (
	replyNumber = regexp.MustCompile(`^(31[123]|320|40[2-6]|50[1-6]|530|54[01])$`)
	replyText   = regexp.MustCompile(`\b(CONTENT_TOO_LARGE|NO_ROUTE|NO_CONSUMERS|CONNECTION_FORCED|INVALID_PATH|ACCESS_REFUSED|NOT_FOUND|` +
		`RESOURCE_LOCKED|PRECONDITION_FAILED|(FRAME|SYNTAX|CHANNEL|RESOURCE|INTERNAL)_ERROR|COMMAND_INVALID|UNEXPECTED_FRAME|NOT_ALLOWED|NOT_IMPLEMENTED)\b`)
)

func TestTheBrokerNamesNoReplyCode(t *testing.T) {
	for _, path := range append(find(t, "internal/cluster").Deps, "internal/cluster") {
		// A size may happen to equal a code.
		sizes := map[ast.Node]bool{}
		find(t, path).inspect(func(node ast.Node) {
			switch node := node.(type) {
			case *ast.ValueSpec:
				if len(node.Values) == 1 && strings.HasSuffix(node.Names[0].Name, "Bytes") {
					sizes[node.Values[0]] = true
				}
			case *ast.BasicLit:
				if replyNumber.MatchString(node.Value) && !sizes[node] || replyText.MatchString(node.Value) {
					t.Errorf("%s: %s is a reply code, which is a front end's to choose", where(node), node.Value)
				}
			}
		})
	}
}

func TestTheseLibrariesHaveOneImporter(t *testing.T) {
	for library, only := range map[string]string{
		"github.com/hashicorp/raft":          "replication/raftcore",
		"github.com/hashicorp/yamux":         "internal/mesh",
		"golang.org/x/text/encoding/unicode": "internal/textfile",
		// hashicorp/raft cannot be built without the rest. Its codec has an adapter
		// for net/rpc, and it exports helpers for tests. Warren calls neither.
		"github.com/hashicorp/go-msgpack/v2/codec": "github.com/hashicorp/raft",
		"net/rpc":      "github.com/hashicorp/go-msgpack/v2/codec",
		"encoding/gob": "net/rpc",
		"testing":      "github.com/hashicorp/raft",
	} {
		for _, path := range append(find(t, "cmd/warren").Deps, "cmd/warren") {
			if path != only && slices.Contains(find(t, path).Imports, library) {
				t.Errorf("%s imports %s, which only %s may", path, library, only)
			}
		}
	}
}

func TestNoneOfOurPackagesImportsGobOrRPC(t *testing.T) {
	for path, p := range packages(t) {
		for _, imported := range p.Imports {
			if p.own && within(imported, "encoding/gob", "net/rpc") {
				t.Errorf("%s imports %s: calls between nodes go through internal/mesh", path, imported)
			}
		}
	}
}

func TestTheBinaryCarriesOnlyTheProduct(t *testing.T) {
	for _, path := range find(t, "cmd/warren").Deps {
		if within(path, "internal/vfs/simfs", "internal/faulty", "bench/suite", "internal/rabbitmq", "tests", "github.com/rabbitmq") {
			t.Errorf("the broker's binary links %s", path)
		}
	}
}
