// Package tools drives Warren's management API with RabbitMQ's own tools, and
// compares its answers and its definitions with those of real RabbitMQ.
//
// The tests need the build tag external, Python 3, and the two releases that
// package rabbit starts. What drives Warren drives RabbitMQ 4.2 as well, which
// shows that the expectations are RabbitMQ's.
package tools
