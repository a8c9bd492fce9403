// Package fates tests that every confirmed message is delivered, waits where
// it is counted, or leaves for a reason that its user asked for.
package fates
