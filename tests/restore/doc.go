// Package restore tests clusters in which a node comes back with less than it had.
package restore
