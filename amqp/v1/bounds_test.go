package v1

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/warrenmq/warren/amqp/v1/filter"
	"github.com/warrenmq/warren/amqp/v1/frame"
	"github.com/warrenmq/warren/internal/amqptype"
	"github.com/warrenmq/warren/internal/message"
)

func TestAClientThatReadsNoEchoesIsNotReadFrom(t *testing.T) {
	p := connect(t, 100)
	p.send(attach(0, true, "/queues/q"))
	echoes := bytes.Repeat(frames(new(frame.Flow{IncomingWindow: 100, HasHandle: true, Echo: true}).Encode()), 1000)
	for sent := 0; sent < 40<<20; sent += len(echoes) {
		_ = p.pipe.SetWriteDeadline(time.Now().Add(500 * time.Millisecond))
		if _, err := p.pipe.Write(echoes); errors.Is(err, os.ErrDeadlineExceeded) {
			return
		}
	}
	t.Error("the broker has kept the answers to 40 MiB of flows")
}

func managementLinks(name string, handle uint32) []byte {
	far := frame.Terminus{frame.Address: amqptype.String(managementAddress)}
	a := frame.Attach{
		Name: name, Handle: handle, Source: far.Encode(frame.CodeSource), Target: far.Encode(frame.CodeTarget),
		Properties: amqptype.Map(amqptype.Symbol("paired"), amqptype.Bool(true)),
	}
	requests := a.Encode()
	a.Handle, a.Receives = handle+1, true
	return frames(requests, a.Encode())
}

func request(id, method, path string) amqptype.Value {
	return amqptype.Composite(0x73, amqptype.String(id), nil, amqptype.String(path), amqptype.String(method))
}

// Each response repeats its request's long ID.
func TestResponsesThatWaitAreBoundedForTheWholeConnection(t *testing.T) {
	const pairs = 40
	ask := func(handle uint32) []byte {
		asked := transfer(frame.Transfer{Handle: handle}, request(strings.Repeat("i", 100<<10), "GET", "/queues/q"), amqptype.Numbered(0x77, nil))
		return slices.Concat(managementLinks(fmt.Sprint(handle), handle), bytes.Repeat(asked, 5))
	}
	var kept, givenUp []byte
	for handle := uint32(0); handle < 2*pairs; handle += 2 {
		kept = append(kept, ask(handle)...)
		givenUp = append(append(givenUp, ask(handle)...), frames(new(frame.Detach{Handle: handle + 1}).Encode())...)
	}
	if !bytes.Contains(play(t, kept), []byte(frame.ResourceLimitExceeded)) {
		t.Error("20 MB of responses wait for credit")
	}
	if bytes.Contains(play(t, givenUp), []byte(frame.ResourceLimitExceeded)) {
		t.Error("the responses of links that have ended still count")
	}
}

func TestALargeRequestOfSmallSectionsIsRefused(t *testing.T) {
	section := amqptype.Numbered(0x75, amqptype.Binary(make([]byte, 100<<10)))
	more := transfer(frame.Transfer{More: true}, section)
	sent := slices.Concat(managementLinks("m", 0), transfer(frame.Transfer{More: true}, request("1", "PUT", "/queues/new")), more, more, transfer(frame.Transfer{}, section))
	if !bytes.Contains(play(t, sent), []byte(frame.MessageSizeExceeded)) {
		t.Error("it was taken")
	}
}

func TestALongLinkNameIsRefused(t *testing.T) {
	far := frame.Terminus{frame.Address: amqptype.String("/queues/q")}
	a := frame.Attach{Name: strings.Repeat("n", 100<<10), Target: far.Encode(frame.CodeTarget)}
	if !bytes.Contains(play(t, frames(a.Encode())), []byte("a link's name")) {
		t.Error("it was taken")
	}
}

func TestARefusedLinkKeepsNoAddress(t *testing.T) {
	p := connect(t, 100)
	far := frame.Terminus{frame.Address: amqptype.String(strings.Repeat("a", 100<<10))}
	p.send(frames(new(frame.Attach{Name: "n", Target: far.Encode(frame.CodeTarget)}).Encode()))
	p.await(frame.CodeDetach)
	p.served.client.Out.Locked(func() {
		if kept := len(p.served.sessions[0].links[0].address); kept > 0 {
			t.Errorf("it keeps %d bytes", kept)
		}
	})
}

func TestTheNumberOfFilters(t *testing.T) {
	var filters []amqptype.Value
	for count := 1; count <= maxFilters+1; count++ {
		filters = append(filters, amqptype.Symbol(fmt.Sprint(count)), amqptype.Describe(amqptype.Symbol("amqp:sql-filter"), amqptype.String("TRUE")))
		if _, err := readFilters(amqptype.Map(filters...)); (err == nil) != (count <= maxFilters) {
			t.Errorf("%d filters: %v", count, err)
		}
	}
}

// Queues deliver under the output's lock, so a filter that held it would hold them up too.
func TestASlowFilterDoesNotHoldTheOutput(t *testing.T) {
	p := connect(t, 100)
	text := amqptype.String
	stream := amqptype.Numbered(0x77, amqptype.Map(text("arguments"), amqptype.Map(text("x-queue-type"), text("stream"))))
	p.send(managementLinks("m", 2), transfer(frame.Transfer{Handle: 2}, request("1", "PUT", "/queues/s"), stream))
	p.await(frame.CodeDisposition)
	p.send(attach(0, true, "/queues/s"), attach(1, false, "/queues/s"), transfer(frame.Transfer{Handle: 1, ID: 1}, data), transfer(frame.Transfer{Handle: 1, ID: 2}, data))
	p.await(frame.CodeDisposition)
	out, calls := &p.served.client.Out, 0
	passesSecond := func(*message.Sections) bool {
		locked := make(chan struct{})
		go out.Locked(func() { close(locked) })
		select {
		case <-locked:
		case <-time.After(patience / 4):
			t.Error("a filter runs under the output's lock")
		}
		calls++
		return calls == 2
	}
	out.Locked(func() { p.served.sessions[0].links[0].sender.consumer.tests = []filter.Test{passesSecond} })
	p.send(frames(new(frame.Flow{IncomingWindow: 100, HasHandle: true, Credit: 1}).Encode()))
	p.await(frame.CodeTransfer)
}
