// Package store tests the built program's offline tool, and the broker on damaged and full disks.
package store
