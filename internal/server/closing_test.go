package server

import (
	"crypto/tls"
	"io"
	"net"
	"slices"
	"testing"

	"github.com/warrenmq/warren/amqp/wire"
)

// flood is more than the sockets' buffers hold, so writing it ends only if the broker reads it.
var flood = make([]byte, 16<<20)

func opening(password string, more ...wire.Method) []byte {
	frames := []byte(wire.ProtocolHeader)
	login := &wire.ConnectionStartOk{Mechanism: "PLAIN", Response: "\x00guest\x00" + password}
	for _, method := range slices.Concat([]wire.Method{login, &wire.ConnectionTuneOk{}}, more) {
		frames = wire.AppendMethod(frames, 0, method)
	}
	return frames
}

func TestAClientThatIsStillWritingIsNotReset(t *testing.T) {
	n, authority := newTLSNode(t)
	n.start(tlsSettings)
	for name, first := range map[string][]byte{
		"close":          opening("guest", &wire.ConnectionOpen{VirtualHost: "/"}, &wire.ConnectionClose{}),
		"missing vhost":  opening("guest", &wire.ConnectionOpen{VirtualHost: "absent"}, &wire.ConnectionCloseOk{}),
		"wrong password": opening("wrong"),
		"wrong protocol": []byte("AMQP\x00\x01\x00\x00"),
	} {
		for _, socket := range []net.Conn{n.dial("amqp", nil), n.dialTLS(trusting(authority, nil))} {
			if _, err := socket.Write(slices.Concat(first, flood)); err != nil {
				t.Errorf("%s, over %T: %v", name, socket, err)
				continue
			}
			must(t, socket.(interface{ CloseWrite() error }).CloseWrite())
			if answer, err := io.ReadAll(socket); err != nil || len(answer) == 0 {
				t.Errorf("%s, over %T: read %d bytes, and then %v", name, socket, len(answer), err)
			}
		}
	}
}

// In TLS 1.3 a client starts to write before the server has judged its certificate.
func TestARefusedCertificateIsExplainedToAClientThatIsWriting(t *testing.T) {
	n, authority := newTLSNode(t)
	socket := tls.Client(n.start(mutualSettings).dial("amqps", nil), trusting(authority, nil))
	_, err := socket.Write(flood)
	must(t, err)
	_, err = io.ReadAll(socket)
	wantError(t, err, "certificate required")
	must(t, socket.NetConn().Close())
}
