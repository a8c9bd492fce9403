// Package migrating tests warren migrate --drain: between two Warrens, and, with the
// build tag external, by running docs/migrating.md against RabbitMQ.
package migrating
