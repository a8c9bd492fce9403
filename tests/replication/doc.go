// Package replication tests replicated queues on several warren processes, on
// loopback, through AMQP, HTTP and their files. The tests that freeze a node or
// cut it off need Linux. The build tag external adds longer runs.
package replication
