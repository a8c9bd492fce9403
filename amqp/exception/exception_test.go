package exception

import (
	"fmt"
	"io"
	"testing"

	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/internal/broker"
)

func TestEveryKindHasACode(t *testing.T) {
	for kind := broker.NotFound; kind <= broker.Unavailable; kind++ {
		if codes[kind] == 0 {
			t.Errorf("kind %d has none", kind)
		}
	}
}

func TestOf(t *testing.T) {
	got, refused := Of(fmt.Errorf("wrapped: %w", broker.Errorf(broker.Locked, "%s", "100%d")))
	if !refused || *got != (wire.Error{Code: wire.ResourceLocked, Text: "RESOURCE_LOCKED - 100%d"}) {
		t.Errorf("got %+v", got)
	}
	if got, refused = Of(io.EOF); refused {
		t.Errorf("a socket's error gave %+v", got)
	}
}
