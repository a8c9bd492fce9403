// Package federation tests federated exchanges and queues between real processes.
// The tests with RabbitMQ need the build tag external.
package federation
