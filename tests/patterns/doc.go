// Package patterns compares Warren's regular expressions with those of the
// Erlang that RabbitMQ runs on. Its tests need the build tag external.
package patterns
