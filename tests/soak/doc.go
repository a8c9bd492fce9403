// Package soak churns connections, channels, queues and consumers on a cluster
// of three, beside slow clients and clients that vanish, and then checks that
// each node's goroutines, descriptors, mappings, memory and disk are back at
// their idle level. It reads /proc, and so runs on Linux only.
//
//	go test ./tests/soak -v -timeout 1h -soak 30m
//
// The seed fixes what each client does, but not how the clients interleave.
package soak
