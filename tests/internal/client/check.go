package client

import (
	"errors"
	"reflect"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

// Equal fails the test, and goes on, unless got and want are deeply equal.
func Equal[T any](t testing.TB, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s:\n got %#v\nwant %#v", what, got, want)
	}
}

// Eventually waits for a condition.
func Eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	if !poll(holds) {
		t.Fatalf("waited %v for %s", Patience, what)
	}
}

// Await waits until look is done, and returns what it saw. A failure shows the last thing seen.
func Await[T any](t testing.TB, what string, look func() (seen T, done bool)) (seen T) {
	t.Helper()
	if !poll(func() (done bool) { seen, done = look(); return done }) {
		t.Fatalf("waited %v for %s; last saw %+v", Patience, what, seen)
	}
	return seen
}

func poll(holds func() bool) bool {
	for deadline := time.Now().Add(Patience); !holds(); time.Sleep(15 * time.Millisecond) {
		if time.Now().After(deadline) {
			return false
		}
	}
	return true
}

// Receive waits for the next value.
func Receive[T any](t testing.TB, from <-chan T) (value T) {
	t.Helper()
	select {
	case received, open := <-from:
		if !open {
			t.Fatalf("closed while waiting for a %T", value)
		}
		return received
	case <-time.After(Patience):
		t.Fatalf("waited %v for a %T", Patience, value)
		return value
	}
}

// Code returns an AMQP error's reply code, or 0.
func Code(err error) int {
	if exception, ok := errors.AsType[*amqp.Error](err); ok {
		return exception.Code
	}
	return 0
}
