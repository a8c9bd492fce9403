// Package differential runs generated sequences of operations on Warren and on
// RabbitMQ 4.2.5, and compares what their clients see. It needs Linux and the
// build tag external; docs/compatibility.md says how to run it.
//
// A sequence is a list of steps. Each step is sent to both brokers, and the
// test then waits until they have finished with it and compares the replies,
// the messages that arrived and the depth of each queue. RabbitMQ is the only
// judge of what is right.
//
// The test also keeps a rough model of the queues, from which it forecasts
// where a step may move messages. The forecast says how long to wait, and which
// steps to skip: those that would show a listed difference, and those whose
// result depends on timing in both brokers. A wrong forecast can fail the test
// or skip a step, but cannot make two different answers agree.
package differential
