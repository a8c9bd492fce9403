// Package definitions reads and writes RabbitMQ's export format, 3.10 to 4.2.
//
// Each type of entry converts to and from an entity of package meta. The
// management API serves the same entries, one at a time.
package definitions
