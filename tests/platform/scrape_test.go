//go:build external

package platform

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/tests/internal/client"
	"github.com/warrenmq/warren/tests/internal/node"
	"github.com/warrenmq/warren/tests/internal/rabbit"
)

var (
	// notComparable are the metrics of Erlang's processes and of RabbitMQ's own stores, which Warren has no counterpart of.
	notComparable = regexp.MustCompile(`^rabbitmq_(erlang_|io_(read|write|seek|reopen)|schema_db|msg_store|queue_index|queue_disk)` +
		`|_process_(reductions|memory)|_ram\b|_ram_bytes|paged_out|module="`)
	// ofTheMachine must be there, and have values of their own. RabbitMQ also counts a refused login as a closed connection.
	ofTheMachine = regexp.MustCompile(`^rabbitmq_(process_|disk_|resident_|io_sync|raft_|connection_(in|out)|connections_closed|build_info|identity_info|queue_consumer_[uc])|protocol="http"`)
	// ownLabels name a process, a node or a release.
	ownLabels = regexp.MustCompile(`^(channel|rabbitmq_(node|version|cluster.*))=`)
	// otherVersions are labels that only one of the two has.
	otherVersions = regexp.MustCompile(`^(erlang|prometheus_\w+|product|go)_(version|name)=`)
	label         = regexp.MustCompile(`\w+="[^"]*"`)
)

// seriesAt returns the sum of each series over some nodes' scrapes.
func seriesAt(path string, addresses ...string) map[string]float64 {
	sums := map[string]float64{}
	for _, address := range addresses {
		_, body := fetch("http://" + address + path)
		for line := range strings.Lines(body) {
			if !strings.HasPrefix(line, "rabbitmq_") || notComparable.MatchString(line) {
				continue
			}
			labels := slices.DeleteFunc(label.FindAllString(line, -1), otherVersions.MatchString)
			for i, pair := range labels {
				name, text, _ := strings.Cut(strings.ReplaceAll(pair, `"`, ""), "=")
				if bound, err := strconv.ParseFloat(text, 64); name == "le" && err == nil {
					labels[i] = fmt.Sprint("le=", bound)
				} else if ownLabels.MatchString(pair) {
					labels[i] = name
				}
			}
			slices.Sort(labels)
			value, _ := strconv.ParseFloat(strings.TrimSpace(line[strings.LastIndexByte(line, ' '):]), 64)
			sums[fmt.Sprint(line[:strings.IndexAny(line, "{ ")], labels)] += value
		}
	}
	return sums
}

// useEveryCounter leaves its connection open, with messages both ready and unacked.
func useEveryCounter(t *testing.T, declareURL, url string) {
	declaring := client.Dial(t, declareURL)
	declaring.Declare("dead", nil)
	declaring.Declare("classic", amqp.Table{"x-max-length": 5, "x-dead-letter-exchange": "", "x-dead-letter-routing-key": "dead"})
	declaring.Declare("quorum", amqp.Table{"x-queue-type": "quorum", "x-dead-letter-exchange": "amq.fanout"})
	declaring.Declare("brief", amqp.Table{"x-message-ttl": 0})
	declaring.Declare("empty", nil)
	declaring.Must(declaring.Conn.Close())
	if _, err := amqp.Dial(strings.Replace(url, ":guest@", ":wrong@", 1)); err == nil {
		t.Error("a wrong password was taken")
	}
	c := client.Dial(t, url)
	c.Fill("brief", "expires")
	c.Drain("empty")
	c.Offer("amq.direct", "nowhere", true, client.Text("returned"))
	c.Offer("amq.direct", "nowhere", false, client.Text("dropped"))
	c.Must(c.Qos(2, 0, false))
	for _, queue := range []string{"classic", "quorum"} {
		c.Bind(queue, "amq.direct", queue)
		for i := range 6 {
			c.Send("amq.direct", queue, amqp.Publishing{Body: make([]byte, 90*i), Timestamp: time.Unix(1000, 0)})
		}
		c.Must(c.Take(queue).Reject(false))
		c.Must(c.Take(queue).Nack(false, true))
		deliveries := c.Subscribe(queue, "", nil)
		c.Must(client.Receive(t, deliveries).Ack(false))
		client.Receive(t, deliveries)
		client.Receive(t, deliveries)
	}
}

func TestAScrapeHasRabbitMQsSeriesAndValues(t *testing.T) {
	t.Parallel()
	oracle := node.ReserveAddress(t)
	host, port, _ := strings.Cut(oracle, ":")
	r := rabbit.Start(t, rabbit.V4, rabbit.Options{
		Plugins: []string{"rabbitmq_prometheus"},
		Config:  "collect_statistics_interval = 200\nprometheus.tcp.ip = " + host + "\nprometheus.tcp.port = " + port + "\n",
	})
	useEveryCounter(t, r.URL(), r.URL())
	for name, user := range map[string]int{"on the queues' node": 0, "on another node": 1} {
		t.Run(name, func(t *testing.T) {
			members := node.NewMembers(t, "a", "b", "c")
			for _, m := range members {
				m.Options.Config += "prometheus.tcp.listener = 127.0.0.1:0\n"
			}
			node.Form(members...)
			useEveryCounter(t, members[0].URL(), members[user].URL())
			var addresses []string
			for _, m := range members {
				addresses = append(addresses, m.Address(metricsProtocol))
			}
			for _, path := range []string{"/metrics", "/metrics/per-object"} {
				client.Await(t, "the same series at "+path, func() (string, bool) {
					found := differences(seriesAt(path, addresses...), seriesAt(path, oracle))
					return found, found == ""
				})
			}
		})
	}
}

func differences(got, want map[string]float64) (found string) {
	const fewest = 100
	if len(want) < fewest {
		return fmt.Sprint("RabbitMQ has only ", want)
	}
	for _, series := range slices.Sorted(maps.Keys(want)) {
		switch value, has := got[series]; {
		case !has:
			found += "\n" + series + " is missing"
		case cmp.Compare(value, want[series]) != 0 && !ofTheMachine.MatchString(series):
			found += fmt.Sprintf("\n%s is %v, want %v", series, value, want[series])
		}
	}
	return found
}
