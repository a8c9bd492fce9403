//go:build external && linux

//nolint:bodyclose // holeDriver.answers closes each body, which the linter does not follow.
package tools

import (
	"errors"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strconv"
	"testing"

	hole "github.com/michaelklishin/rabbit-hole/v3"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/tests/internal/client"
)

const holeVHost = "hole/1"

// holeDriver takes rabbit-hole through a broker, as the user dave in holeVHost where it needs one.
type holeDriver struct {
	*hole.Client
	t      *testing.T
	broker broker
}

func newHole(t *testing.T, b broker, user, password string) holeDriver {
	t.Helper()
	address, err := url.Parse(b.HTTPURL())
	must(t, err)
	c, err := hole.NewClient("http://"+address.Host, user, password)
	must(t, err)
	c.SetTimeout(client.Patience)
	return holeDriver{c, t, b}
}

func driveWithRabbitHole(t *testing.T, b broker) {
	for _, step := range []struct {
		name  string
		drive func(holeDriver)
	}{
		{"access", holeDriver.grantAccess}, {"node", holeDriver.readNode}, {"health", holeDriver.checkHealth},
		{"topology", holeDriver.declareTopology}, {"bindings", holeDriver.bind}, {"policies", holeDriver.setPolicies},
		{"limits", holeDriver.setLimits}, {"parameters", holeDriver.setParameters}, {"messages", holeDriver.passMessages},
		{"clients", holeDriver.watchClients}, {"definitions", holeDriver.carryDefinitions}, {"deletion", holeDriver.deleteAll},
	} {
		t.Run(step.name, func(t *testing.T) { step.drive(newHole(t, b, "guest", "guest")) })
	}
}

// result lets a call's value be taken in one expression.
type result[T any] struct {
	value T
	err   error
}

func call[T any](value T, err error) result[T] { return result[T]{value, err} }

func (r result[T]) must(h holeDriver) T {
	h.t.Helper()
	must(h.t, r.err)
	return r.value
}

func (r result[T]) failsWith(h holeDriver, status int) {
	h.t.Helper()
	var refusal hole.ErrorResponse
	if !errors.As(r.err, &refusal) || refusal.StatusCode != status || refusal.Reason == "" {
		h.t.Errorf("got the error %v, want status %d and a reason", r.err, status)
	}
}

func (h holeDriver) answers(status int, response *http.Response, err error) {
	h.t.Helper()
	must(h.t, err)
	must(h.t, response.Body.Close())
	client.Equal(h.t, "the status of "+response.Request.Method+" "+response.Request.URL.String(), response.StatusCode, status)
}

func (h holeDriver) created(response *http.Response, err error) {
	h.t.Helper()
	h.answers(http.StatusCreated, response, err)
}

func (h holeDriver) done(response *http.Response, err error) {
	h.t.Helper()
	h.answers(http.StatusNoContent, response, err)
}

// has checks that a list holds an item that matches.
func has[T any](h holeDriver, list result[[]T], matches func(T) bool) {
	h.t.Helper()
	if items := list.must(h); !slices.ContainsFunc(items, matches) {
		h.t.Errorf("the item is not among %+v", items)
	}
}

// only waits for a list to have one item.
func only[T any](h holeDriver, list func(string) ([]T, error), argument string) T {
	h.t.Helper()
	return client.Await(h.t, "a list of one", func() ([]T, bool) {
		items := call(list(argument)).must(h)
		return items, len(items) == 1
	})[0]
}

func (h holeDriver) awaitQueue(what string, holds func(*hole.DetailedQueueInfo) bool) {
	h.t.Helper()
	client.Await(h.t, what, func() (*hole.DetailedQueueInfo, bool) {
		queue := call(h.GetQueue(holeVHost, "jobs")).must(h)
		return queue, holds(queue)
	})
}

func (h holeDriver) grantAccess() {
	h.created(h.PutVhost(holeVHost, hole.VhostSettings{Description: "a hole", Tags: hole.VhostTags{"test"}}))
	client.Equal(h.t, "the description", call(h.GetVhost(holeVHost)).must(h).Description, "a hole")
	has(h, call(h.ListVhosts()), func(v hole.VhostInfo) bool { return v.Name == holeVHost })

	h.created(h.PutUserWithoutPassword("dave", hole.UserSettings{Tags: hole.UserTags{"monitoring"}}))
	h.done(h.PutUser("dave", hole.UserSettings{
		PasswordHash: hole.Base64EncodedSaltedPasswordHashSHA256("secret"), HashingAlgorithm: hole.HashingAlgorithmSHA256,
		Tags: hole.UserTags{"management"},
	}))
	client.Equal(h.t, "the tags", call(h.GetUser("dave")).must(h).Tags, hole.UserTags{"management"})
	isDave := func(u hole.UserInfo) bool { return u.Name == "dave" }
	has(h, call(h.ListUsers()), isDave)
	has(h, call(h.ListUsersWithoutPermissions()), isDave)
	client.Equal(h.t, "whoami", call(newHole(h.t, h.broker, "dave", "secret").Whoami()).must(h).Name, "dave")

	h.created(h.UpdatePermissionsIn(holeVHost, "dave", hole.Permissions{Configure: "^d", Write: ".*", Read: ".*"}))
	client.Equal(h.t, "the permission", call(h.GetPermissionsIn(holeVHost, "dave")).must(h).Configure, "^d")
	client.Equal(h.t, "its vhost", only(h, h.ListPermissionsOf, "dave").Vhost, holeVHost)
	h.created(h.UpdateTopicPermissionsIn(holeVHost, "dave", hole.TopicPermissions{Exchange: "events", Write: "^job", Read: ".*"}))
	client.Equal(h.t, "the topic permission", only(h, h.ListTopicPermissionsOf, "dave").Write, "^job")
}

func (h holeDriver) readNode() {
	overview := call(h.Overview()).must(h)
	client.Equal(h.t, "the major version", overview.RabbitMQVersion[:2], "4.")
	has(h, call(h.ListNodes()), func(n hole.NodeInfo) bool { return n.Name == overview.Node && n.IsRunning })
	client.Await(h.t, "plausible resources", func() (*hole.NodeInfo, bool) {
		n := call(h.GetNode(overview.Node)).must(h)
		return n, n.MemUsed > 0 && n.MemLimit > n.MemUsed && n.DiskFree > 0 && n.FdUsed > 0
	})
	has(h, call(h.EnabledProtocols()), func(protocol string) bool { return protocol == "amqp" })
	client.Equal(h.t, "the AMQP port", int(call(h.ProtocolPorts()).must(h)["amqp"]), h.amqpPort())
	h.done(h.SetClusterName(hole.ClusterName{Name: "burrow"}))
	client.Equal(h.t, "the cluster's name", call(h.GetClusterName()).must(h).Name, "burrow")
	has(h, call(h.ListFeatureFlags()), func(f hole.FeatureFlag) bool { return f.Name == "quorum_queue" && f.State == hole.StateEnabled })
	h.done(h.EnableFeatureFlag("quorum_queue"))
	call(h.ListDeprecatedFeaturesUsed()).must(h)
	h.done(h.RebalanceQueues())
}

func (h holeDriver) amqpPort() int {
	return call(strconv.Atoi(call(url.Parse(h.broker.URL())).must(h).Port())).must(h)
}

func (h holeDriver) checkHealth() {
	port := uint(h.amqpPort())
	client.Equal(h.t, "the checks", []string{
		call(h.HealthCheckAlarms()).must(h).Status,
		call(h.HealthCheckLocalAlarms()).must(h).Status,
		call(h.HealthCheckCertificateExpiration(1, hole.MONTHS)).must(h).Status,
		call(h.HealthCheckPortListener(port)).must(h).Status,
		call(h.HealthCheckProtocolListener(hole.AMQP091)).must(h).Status,
		call(h.HealthCheckVirtualHosts()).must(h).Status,
		call(h.HealthCheckNodeIsQuorumCritical()).must(h).Status,
	}, slices.Repeat([]string{"ok"}, 7))
	client.Equal(h.t, "the check of another port", call(h.HealthCheckPortListener(1)).must(h).Status, "failed")
}

func (h holeDriver) declareTopology() {
	h.created(h.DeclareExchange(holeVHost, "events", hole.ExchangeSettings{Type: "topic", Durable: true}))
	h.done(h.DeclareExchange(holeVHost, "events", hole.ExchangeSettings{Type: "topic", Durable: true}))
	call(h.DeclareExchange(holeVHost, "events", hole.ExchangeSettings{Type: "direct", Durable: true})).failsWith(h, http.StatusBadRequest)
	client.Equal(h.t, "the exchange's type", call(h.GetExchange(holeVHost, "events")).must(h).Type, "topic")
	has(h, call(h.ListExchanges()), func(e hole.ExchangeInfo) bool { return e.Name == "events" && e.Vhost == holeVHost })
	has(h, call(h.ListExchangesIn(holeVHost)), func(e hole.ExchangeInfo) bool { return e.Name == "amq.headers" })

	h.created(h.DeclareQueue(holeVHost, "jobs", hole.QueueSettings{Durable: true, Arguments: client.Object{"x-max-length": 9}}))
	h.created(h.DeclareQueue(holeVHost, "safe", hole.QueueSettings{Durable: true, Type: "quorum"}))
	call(h.GetQueue(holeVHost, "missing")).failsWith(h, http.StatusNotFound)
	has(h, call(h.ListQueues()), func(q hole.QueueInfo) bool { return q.Name == "safe" && q.Type == "quorum" })
	has(h, call(h.ListQueuesIn(holeVHost)), func(q hole.QueueInfo) bool { return q.Arguments["x-max-length"] == 9.0 })
	page := call(h.PagedListQueuesWithParametersIn(holeVHost, url.Values{"page": {"2"}, "page_size": {"1"}})).must(h)
	client.Equal(h.t, "the page's counts", []int{page.Page, page.PageCount, page.ItemCount, page.TotalCount}, []int{2, 2, 1, 2})
	has(h, call(page.Items, nil), func(q hole.QueueInfo) bool { return q.Name == "safe" })
	page = call(h.PagedListQueuesWithParametersIn(holeVHost, url.Values{"page": {"1"}, "name": {"^j.b"}, "use_regex": {"true"}})).must(h)
	client.Equal(h.t, "the queues that match", page.FilteredCount, 1)
}

func (h holeDriver) bind() {
	toQueue := hole.BindingInfo{Source: "events", Destination: "jobs", DestinationType: "queue", RoutingKey: "job.#"}
	h.created(h.DeclareBinding(holeVHost, toQueue))
	isToQueue := func(b hole.BindingInfo) bool { return b.RoutingKey == "job.#" && b.PropertiesKey == "job.%23" }
	has(h, call(h.ListBindings()), isToQueue)
	has(h, call(h.ListBindingsIn(holeVHost)), isToQueue)
	has(h, call(h.ListQueueBindings(holeVHost, "jobs")), isToQueue)
	has(h, call(h.ListQueueBindingsBetween(holeVHost, "events", "jobs")), isToQueue)
	has(h, call(h.ListExchangeBindingsWithSource(holeVHost, "events")), isToQueue)

	toExchange := hole.BindingInfo{Source: "amq.headers", Destination: "events", DestinationType: "exchange", RoutingKey: "a/b", Arguments: client.Object{"n": 1}}
	response := call(h.DeclareBinding(holeVHost, toExchange)).must(h)
	h.created(response, nil)
	// Terraform's provider takes the key from the Location.
	location := call(url.Parse(response.Header.Get("Location"))).must(h)
	toExchange.PropertiesKey = path.Base(location.Path)
	isToExchange := func(b hole.BindingInfo) bool { return b.PropertiesKey == toExchange.PropertiesKey }
	has(h, call(h.ListExchangeBindingsWithDestination(holeVHost, "events")), isToExchange)
	has(h, call(h.ListExchangeBindingsBetween(holeVHost, "amq.headers", "events")), isToExchange)
	h.done(h.DeleteBinding(holeVHost, toExchange))
	client.Equal(h.t, "the bindings left", len(call(h.ListExchangeBindingsWithDestination(holeVHost, "events")).must(h)), 0)
}

func (h holeDriver) setPolicies() {
	h.created(h.PutPolicy(holeVHost, "ttl", hole.Policy{Pattern: "^jobs", ApplyTo: "queues", Priority: 3, Definition: hole.PolicyDefinition{"message-ttl": 600000}}))
	call(h.PutPolicy(holeVHost, "bad", hole.Policy{Pattern: ".*", ApplyTo: "all", Definition: hole.PolicyDefinition{"nonsense": 1}})).failsWith(h, http.StatusBadRequest)
	client.Equal(h.t, "the priority", call(h.GetPolicy(holeVHost, "ttl")).must(h).Priority, 3)
	client.Equal(h.t, "the pattern", only(h, h.ListPoliciesIn, holeVHost).Pattern, "^jobs")
	h.awaitQueue("the queue's policy", func(q *hole.DetailedQueueInfo) bool { return q.Policy == "ttl" })
	h.created(h.PutOperatorPolicy(holeVHost, "cap", hole.OperatorPolicy{Pattern: ".*", ApplyTo: "queues", Definition: hole.PolicyDefinition{"max-length": 99}}))
	client.Equal(h.t, "the definition", only(h, h.ListOperatorPoliciesIn, holeVHost).Definition, hole.PolicyDefinition{"max-length": 99.0})
	h.done(h.DeleteOperatorPolicy(holeVHost, "cap"))
	h.done(h.DeletePolicy(holeVHost, "ttl"))
	call(h.GetPolicy(holeVHost, "ttl")).failsWith(h, http.StatusNotFound)
}

func (h holeDriver) setLimits() {
	h.done(h.PutVhostLimits(holeVHost, hole.VhostLimitsValues{"max-queues": 7}))
	client.Equal(h.t, "the vhost's limits", only(h, h.GetVhostLimits, holeVHost).Value, hole.VhostLimitsValues{"max-queues": 7})
	h.done(h.DeleteVhostLimits(holeVHost, hole.VhostLimits{"max-queues"}))
	h.done(h.PutUserLimits("dave", hole.UserLimitsValues{"max-channels": 5}))
	client.Equal(h.t, "the user's limits", only(h, h.GetUserLimits, "dave").Value, hole.UserLimitsValues{"max-channels": 5})
	h.done(h.DeleteUserLimits("dave", hole.UserLimits{"max-channels"}))
}

func (h holeDriver) setParameters() {
	h.created(h.PutGlobalParameter("region", "north"))
	client.Equal(h.t, "the value", call(h.GetGlobalParameter("region")).must(h).Value, any("north"))
	has(h, call(h.ListGlobalParameters()), func(p hole.GlobalRuntimeParameter) bool { return p.Name == "region" })
	h.done(h.DeleteGlobalParameter("region"))
	call(h.GetGlobalParameter("region")).failsWith(h, http.StatusNotFound)

	h.done(h.PutRuntimeParameter("vhost-limits", holeVHost, "limits", client.Object{"max-queues": 8}))
	has(h, call(h.ListRuntimeParametersIn("vhost-limits", holeVHost)), func(p hole.RuntimeParameter) bool { return p.Name == "limits" })
	h.done(h.DeleteRuntimeParameter("vhost-limits", holeVHost, "limits"))
}

func (h holeDriver) passMessages() {
	for key, routed := range map[string]bool{"job.1": true, "other": false} {
		message := hole.PublishOptions{RoutingKey: key, Payload: "hello", PayloadEncoding: "string", Properties: client.Object{"delivery_mode": 2}}
		client.Equal(h.t, "that "+key+" is routed", call(h.PublishToExchange(holeVHost, "events", message)).must(h).Routed, routed)
	}
	h.awaitQueue("one message", func(q *hole.DetailedQueueInfo) bool { return q.Messages == 1 && q.MessagesReady == 1 })
	call(h.DeleteQueue(holeVHost, "jobs", hole.QueueDeleteOptions{IfEmpty: true})).failsWith(h, http.StatusBadRequest)
	h.done(h.PurgeQueue(holeVHost, "jobs"))
	h.awaitQueue("no message", func(q *hole.DetailedQueueInfo) bool { return q.Messages == 0 })
}

func (h holeDriver) watchClients() {
	c := client.Dial(h.t, amqpURL(h.broker, "dave", "secret", holeVHost))
	c.Must(c.Qos(4, 0, false))
	deliveries := c.Subscribe("jobs", "worker", nil)
	c.Fill("jobs", "held")
	c.Expect(deliveries, "held")
	h.awaitQueue("an unacked message", func(q *hole.DetailedQueueInfo) bool { return q.MessagesUnacknowledged == 1 && q.Consumers == 1 })

	consumer := only(h, h.ListConsumersIn, holeVHost)
	client.Equal(h.t, "the consumer", []any{consumer.ConsumerTag, consumer.Queue.Name, consumer.PrefetchCount}, []any{"worker", "jobs", 4})
	name := only(h, h.ListVhostConnections, holeVHost).Name
	client.Equal(h.t, "the user's connection", only(h, h.ListConnectionsOfUser, "dave").Name, name)
	client.Equal(h.t, "the connection's user", call(h.GetConnection(name)).must(h).User, "dave")
	has(h, call(h.ListConnections()), func(c hole.ConnectionInfo) bool { return c.Name == name && c.Port == hole.Port(h.amqpPort()) })
	channel := only(h, h.ListVhostChannels, holeVHost).Name
	client.Equal(h.t, "the channel's connection", call(h.GetChannel(channel)).must(h).ConnectionDetails.Name, name)
	has(h, call(h.ListChannels()), func(c hole.ChannelInfo) bool { return c.Name == channel })

	closed := c.Conn.NotifyClose(make(chan *amqp.Error, 1))
	h.done(h.CloseConnection(name))
	client.Equal(h.t, "the code of the close", client.Receive(h.t, closed).Code, amqp.ConnectionForced)
}

func (h holeDriver) carryDefinitions() {
	has(h, call(*call(h.ListDefinitions()).must(h).Users, nil), func(u hole.UserInfo) bool { return u.Name == "dave" })
	definitions := call(h.ListVhostDefinitions(holeVHost)).must(h)
	h.done(h.DeleteQueue(holeVHost, "jobs"))
	h.done(h.UploadVhostDefinitions(definitions, holeVHost))
	has(h, call(h.ListQueueBindings(holeVHost, "jobs")), func(b hole.BindingInfo) bool { return b.Source == "events" })
}

func (h holeDriver) deleteAll() {
	h.done(h.ClearTopicPermissionsIn(holeVHost, "dave"))
	h.done(h.DeleteExchange(holeVHost, "events"))
	call(h.GetExchange(holeVHost, "events")).failsWith(h, http.StatusNotFound)
	h.done(h.ClearPermissionsIn(holeVHost, "dave"))
	h.done(h.DeleteUser("dave"))
	call(h.GetUser("dave")).failsWith(h, http.StatusNotFound)
	h.done(h.DeleteVhost(holeVHost))
	call(h.GetVhost(holeVHost)).failsWith(h, http.StatusNotFound)
}
