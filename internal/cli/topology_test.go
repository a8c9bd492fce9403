package cli

import (
	"math"
	"strings"
	"testing"

	amqp091 "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/internal/broker"
)

func TestQueuesExchangesAndBindings(t *testing.T) {
	startNode(t)
	runSteps(t,
		step{"queues declare a/b --arg x-max-length=5 --arg x-overflow=reject-publish", 0, ""},
		step{"queues declare a/b --arg x-max-length=6", 1, "inequivalent arg 'x-max-length'"},
		step{"queues declare a/b --arg x-max-length", 1, "KEY=VALUE"},
		step{"queues declare red\x1b[31m\u009b --type quorum", 0, ""},
		step{"queues", 0, `/ red\x1b[31m\u009b quorum`},
		step{"queues list --json", 0, `"red\u001b[31m\u009b"`},
		step{"queues show a/b", 0, "arguments.x-max-length 5 arguments.x-overflow reject-publish"},
		step{"queues show none", 1, "none: not found"},
		step{"queues -p none", 1, "HTTP 404"},
		step{"queues --match (", 1, "--match: error parsing"},
		step{"queues -c colour", 0, `none of them has the field "colour"`},
		step{"exchanges declare x --type topic", 0, ""},
		step{"exchanges declare y --type headers --internal --durable=false", 0, ""},
		step{"exchanges declare z --type odd", 1, "odd"},
		step{"exchanges --match ^[xy]$ -c name,type,durable,internal", 0, "INTERNAL x topic true false y headers false true"},
		step{"exchanges show x", 0, "type topic"},
		step{"bindings declare x a/b k.#", 0, ""},
		step{"bindings declare x a/b k.# --arg n=1", 0, ""},
		step{"bindings declare x y --exchange", 0, ""},
		step{"bindings", 0, `/ x a/b queue k.# {"n":1}`},
		step{"bindings delete x a/b k.# --arg n=2", 1, "no binding between them"},
		step{"bindings delete x a/b k.#", 0, ""},
		step{"bindings delete x a/b k.#", 1, "no binding between them"},
		step{"bindings delete x y --exchange", 0, ""},
		step{"publish k.1 -x x --body one", 0, "published"},
		step{"exchanges delete x --if-unused", 1, "in use"},
		step{"bindings delete x a/b k.# --arg n=1", 0, ""},
		step{"publish k.1 -x x --body two", 1, "reached no queue"},
		step{"exchanges delete x --if-unused", 0, ""},
		step{"queues delete a/b --if-empty", 1, "not empty"},
		step{"queues purge a/b", 0, ""},
		step{"queues delete a/b --if-empty", 0, ""},
		step{"queues delete a/b", 1, "not found"},
	)
}

func TestListsAreSortedAndCut(t *testing.T) {
	scriptedAPI(t, map[string][]string{"GET queues/v": {`[{"name": "b", "messages_ready": 9}, {"name": "c", "messages_ready": 10}, {"name": "a"}]`}})
	for line, want := range map[string]string{
		"--sort ready -c name,ready":           "NAME READY c 10 b 9 a -",
		"--sort name -c name --no-header":      "a b c",
		"--match [bc] -c name,messages_ready":  "NAME MESSAGES_READY b 9 c 10",
		"--match a --json --no-header -c type": `[ { "name": "a" } ]`,
	} {
		if code, got := runAdmin("", strings.Fields("queues -p v "+line)); code != 0 || got != want {
			t.Errorf("%s: got exit %d and %q, want %q", line, code, got, want)
		}
	}
}

func TestConnectionsChannelsAndConsumers(t *testing.T) {
	address := startNode(t)
	runSteps(t, step{"queues declare q", 0, ""})
	connection, err := amqp091.DialConfig(address, amqp091.Config{Properties: amqp091.Table{"connection_name": "till\x1b"}})
	must(t, err)
	closed := connection.NotifyClose(make(chan *amqp091.Error, 1))
	channel, err := connection.Channel()
	must(t, err)
	must(t, channel.Qos(7, 0, false))
	_, err = channel.Consume("q", "worker", false, false, false, false, nil)
	must(t, err)
	awaitAdmin(t, "consumers -c queue,tag,acks,prefetch", "q worker true 7")
	awaitAdmin(t, "connections -p / -c user,channels,label", `guest 1 till\x1b`)
	awaitAdmin(t, "channels -p / -c vhost,consumers", "/ 1")
	awaitAdmin(t, "status", "connections 1, channels 1, consumers 1")
	_, name := runAdmin("", strings.Fields("connections -c name --no-header"))
	expectAdmin(t, "", []string{"connections", "show", name}, 0, `client_properties.connection_name till\x1b`)
	expectAdmin(t, "", []string{"channels", "show", name + " (1)"}, 0, "consumer_count 1")
	runSteps(t,
		step{"connections close", 1, "give one of"},
		step{"connections close none", 1, "not found"},
		step{"connections close --of-user other", 0, "closed 0 connections"},
		step{"connections close --all -p / --reason upgrade", 0, "closed 1 connection"},
	)
	if reason := <-closed; reason == nil || !strings.Contains(reason.Reason, "upgrade") {
		t.Errorf("the client was told %v", reason)
	}
}

func TestHealthNodesAndParameters(t *testing.T) {
	startNode(t)
	runSteps(t,
		step{"health", 0, "alarms ok - storage ok - virtual-hosts ok"},
		step{"health local-alarms --json", 0, `"check": "local-alarms"`},
		step{"health node-is-quorum-critical", 0, "ok"},
		step{"health node-is-mirror-sync-critical", 0, "ok"},
		step{"health protocol-listener amqp", 0, "ok"},
		step{"health port-listener 1", 2, "failed"},
		step{"health certificate-expiration 1 weeks", 0, "ok"},
		step{"health aliveness", 0, "aliveness ok"},
		step{"health --password wrong", 1, "login failed"},
		step{"nodes -c name,running", 0, "solo true"},
		step{"nodes show solo", 0, "running true"},
		step{"feature-flags", 0, "quorum_queue enabled"},
		step{`parameters set shovel s {"src-uri":"amqp://","src-queue":"a","dest-uri":"amqp://","dest-queue":"b"}`, 0, ""},
		step{"parameters", 0, "/ shovel s"},
		step{"parameters delete shovel s", 0, ""},
		step{"parameters global set colour red", 1, "must be JSON"},
		step{`parameters global set colour "red"`, 0, ""},
		step{"parameters global", 0, "colour red"},
		step{"parameters global delete colour", 0, ""},
	)
	serveAdmin(t, broker.Options{DiskFreeLimit: math.MaxInt64})
	runSteps(t, step{"health alarms", 2, "alarms failed"})
}

func TestCompletion(t *testing.T) {
	startNode(t)
	runSteps(t,
		step{"vhosts set shop", 0, ""}, step{"queues declare orders -p shop", 0, ""}, step{"queues declare other", 0, ""},
		step{"queues declare o\x1b", 0, ""}, step{"queues declare o$(x)", 0, ""}, step{"exchanges declare out", 0, ""},
	)
	for line, want := range map[string]string{
		"queues purge o":                   "other :4",
		"queues delete -p shop o":          "orders :4",
		"queues replicas --exchange o":     "out :4",
		"queues add-member other s":        "solo :4",
		"queues -p s":                      "shop :4",
		"messages move other --to-queue o": "other :4",
		"messages list --delayed o":        "out :4",
		"bindings declare o":               "out :4",
		"publish o":                        "other :4",
		"limits set u":                     "user :4",
		"limits set user g":                "guest :4",
		"backup verify b":                  ":0",
		"queues purge other o":             ":4",
		"queues purge --password wrong o":  ":4",
	} {
		if _, got := runAdmin("", strings.Fields("__complete "+line)); !strings.HasPrefix(got, want) {
			t.Errorf("%s: got %q, want %q", line, got, want)
		}
	}
}
