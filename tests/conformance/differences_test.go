package conformance

import (
	"testing"
)

// difference names a way in which Warren departs from RabbitMQ 4.2 on purpose.
type difference string

// differences is the whole list. A test may branch on the product only by
// naming one of these.
var differences = map[difference]string{
	"small-frame-max":        "frame_max 4096 is accepted, as on 3.10; 4.2 wants 8192.",
	"large-bodies":           "Bodies may be 128 MiB, as on 3.10; 4.2 stops at 16 MiB.",
	"mirroring-policies":     "ha-* policy keys are accepted, as on 3.10.",
	"every-feature":          "Every feature works on every queue type, as it does on the type that has it.",
	"requeue-in-place":       "Requeued messages return to their original places on quorum queues too.",
	"exact-length-limits":    "Length limits are exact on quorum queues too.",
	"x-death-keeps-counting": "x-death goes on counting when a client republishes it, as on 3.10.",
	"fresh-dead-letters":     "A dead letter is not flagged redelivered in its new queue, on quorum queues too.",
	"commit-after-delete":    "A commit succeeds though a queue has been deleted, and reaches one that has taken its name.",
	"explained-close":        "An unknown method or a refused tune gets a connection.close with a text, not a dropped socket.",
	"frame-error-texts":      "A malformed frame has RabbitMQ's reply code, but a text that is not an Erlang term.",
	"delayed-exchange":       "x-delayed-message is built in; RabbitMQ needs a plugin.",
	"py-amqp-prefetch":       "A py-amqp client's consumers follow a later basic.qos, which Celery expects of any other product.",
	"protocol-header":        "A wrong protocol header is answered with 0-9-1's, as on 3.10; 4.2 offers AMQP 1.0.",
	"stream-bad-input":       "A malformed age, offset or filter of a stream closes the channel with 406; 4.2 crashes the connection.",
	"stream-exact-start":     "A stream's reader starts at the very message that a time or `last` names; 4.2 starts at its chunk.",
	"named-readers":          "A stream stores the position of a reader that asks for that, as LavinMQ does.",
	"strict-priorities":      "A quorum queue has 32 strict priorities, as on 4.3; 4.2 has two that take turns.",
	"acquired-count":         "A message that has come back has x-acquired-count, as on 4.3.",
	"table-depth":            "Tables nest at most 64 deep; RabbitMQ has no limit.",
}

// differs reports whether the broker is Warren, and so shows the difference.
func differs(t testing.TB, name difference) bool {
	t.Helper()
	needBroker(t)
	if _, listed := differences[name]; !listed {
		t.Fatalf("%q is not in the table of differences", name)
	}
	return target.isWarren
}

// onlyWarren skips a test of something that RabbitMQ lacks.
func onlyWarren(t testing.TB, name difference) {
	t.Helper()
	if !differs(t, name) {
		t.Skipf("%s: %s", name, differences[name])
	}
}
