package cli

import (
	"strings"
	"testing"
)

func TestShovelCommands(t *testing.T) {
	startNode(t)
	runSteps(t,
		step{"queues declare in", 0, ""},
		step{"publish in --body one", 0, ""},
		step{"shovels set s --src-uri amqp:// --src-queue in --dest-queue 7", 1, "dest-uri"},
		step{"shovels set s [1]", 1, "must be a JSON object"},
		step{`shovels set s {"src-uri":"amqp://","dest-uri":"amqp://"} --src-queue in --dest-queue 7 --arg src-prefetch-count=5`, 0, ""},
	)
	awaitAdmin(t, "shovels", "/ s dynamic running solo 1 ")
	runSteps(t,
		step{"get 7", 0, "one"},
		step{"shovels show s", 0, "value.src-prefetch-count 5"},
		step{"shovels restart s", 0, ""},
		step{"shovels restart none", 1, "none: not found"},
		step{"shovels delete s", 0, ""},
		step{"shovels delete s", 1, "s: not found"},
	)
}

func TestFederationCommands(t *testing.T) {
	url := startNode(t)
	runSteps(t,
		step{"vhosts set far", 0, ""},
		step{"exchanges declare news -p far", 0, ""},
		step{"exchanges declare news", 0, ""},
		step{"federation upstreams set u --uri " + url + "/far --arg max-hops=2", 0, ""},
		step{"federation upstreams -p /", 0, "/ u " + url + "/far"},
		step{"federation sets set both u", 0, ""},
		step{"federation sets", 0, `/ both [{"upstream":"u"}]`},
		step{`policies set f ^news$ {"federation-upstream-set":"both"}`, 0, ""},
	)
	awaitAdmin(t, "federation", "/ exchange news u running solo")
	runSteps(t,
		step{"federation restart news", 0, ""},
		step{"federation restart news --upstream other", 1, "no such federation link"},
		step{"federation sets delete both", 0, ""},
		step{"federation upstreams delete u", 0, ""},
		step{"federation upstreams delete u", 1, "u: not found"},
	)
}

func TestLinkCommandsShowNoPassword(t *testing.T) {
	wrong := strings.Replace(startNode(t), "//", "//guest:hunter2@", 1)
	expectAdmin(t, `{"uri": "`+wrong+`"}`, strings.Fields("federation upstreams set u -"), 0, "")
	runSteps(t,
		step{"shovels set s --src-queue a --dest-queue b --dest-uri amqp:// --src-uri " + wrong, 0, ""},
		step{`policies set f ^amq.direct$ {"federation-upstream":"u"}`, 0, ""},
	)
	awaitAdmin(t, "shovels -c state", "terminated")
	awaitAdmin(t, "federation -c state", "error")
	for _, line := range []string{"shovels", "shovels show s", "federation", "federation upstreams"} {
		for _, format := range []string{"", " --json"} {
			if code, got := runAdmin("", strings.Fields(line+format)); code != 0 || strings.Contains(got, "hunter2") || !strings.Contains(got, "127.0.0.1") {
				t.Errorf("%s%s: exit %d with %s", line, format, code, got)
			}
		}
	}
}
