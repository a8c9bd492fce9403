// Package messages tests browsing, moving and backing up messages on real processes.
package messages
