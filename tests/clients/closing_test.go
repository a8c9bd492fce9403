//go:build external

package clients

import "testing"

func TestAmqplibClosesCleanly(t *testing.T) {
	runScript(t, []string{"after_publishes", "after_acks"}, "node", "amqplib/closing.mjs")
}
