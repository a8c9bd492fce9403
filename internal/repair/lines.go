package repair

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/meta"
	"github.com/warrenmq/warren/internal/queue"
	"github.com/warrenmq/warren/internal/queue/fsm"
	"github.com/warrenmq/warren/internal/stream"
	"github.com/warrenmq/warren/internal/textfile"
	"github.com/warrenmq/warren/segment"
)

const (
	// maxLineBytes has room for a body of 512 MiB.
	maxLineBytes = 700 << 20
	maxNameBytes = 255
	maxReturns   = 1 << 16
	// maxDeclarationBytes keeps a declaration within a segment's header.
	maxDeclarationBytes = 200 << 10
)

// imported is a line that has been checked.
type imported struct {
	key meta.Key
	// declaration is nil unless the line has one.
	declaration meta.Entity
	message     message.Message
	fate        fsm.Fate
	// offset is nil unless it comes from a stream.
	offset    *uint64
	positions []fsm.Position
}

// readLines visits the messages of an export, which may have passed through a Windows editor.
func readLines(src io.Reader, visit func(*imported) error) error {
	scanner := bufio.NewScanner(textfile.NewReader(src))
	scanner.Buffer(make([]byte, 256<<10), maxLineBytes)
	number := 1
	for ; scanner.Scan(); number++ {
		if len(bytes.TrimSpace(scanner.Bytes())) == 0 {
			continue
		}
		one, err := parseLine(scanner.Bytes())
		if err == nil {
			err = visit(one)
		}
		if err != nil {
			return fmt.Errorf("line %d: %w", number, err)
		}
	}
	if errors.Is(scanner.Err(), bufio.ErrTooLong) {
		return fmt.Errorf("line %d is longer than %d bytes", number, maxLineBytes)
	}
	return scanner.Err()
}

func parseLine(raw []byte) (*imported, error) {
	if err := textfile.Check(raw); err != nil {
		return nil, err
	}
	var l line
	decoder := json.NewDecoder(bytes.NewReader(raw))
	decoder.DisallowUnknownFields()
	err := decoder.Decode(&l)
	mistyped, isMistyped := errors.AsType[*json.UnmarshalTypeError](err)
	switch {
	case l.Version > exportVersion:
		return nil, fmt.Errorf("export version %d is newer than this release reads", l.Version)
	case isMistyped && mistyped.Field != "":
		return nil, fmt.Errorf("%s cannot be a JSON %.40s", strings.TrimPrefix(mistyped.Field, "Content."), mistyped.Value)
	case err != nil:
		return nil, fmt.Errorf("not a message of an export, one JSON object to a line: %w", err)
	case len(bytes.TrimSpace(raw[decoder.InputOffset():])) > 0:
		return nil, errors.New("there is more after the JSON object: each needs a line of its own, ended by LF or CRLF")
	case l.Version < 1 || l.VHost == "" || l.Queue == "" || l.Body == nil:
		return nil, errors.New("version, vhost, queue and body are required")
	case max(len(l.VHost), len(l.Queue), len(l.Exchange), len(l.RoutingKey)) > maxNameBytes:
		return nil, fmt.Errorf("a name or a routing key has at most %d bytes", maxNameBytes)
	case len(l.Declaration) > maxDeclarationBytes:
		return nil, fmt.Errorf("a declaration has at most %d bytes", maxDeclarationBytes)
	case l.Time < 0 || l.TTL != nil && *l.TTL < 0 || l.Returns > maxReturns:
		return nil, fmt.Errorf("time and ttl are not negative, and delivery_count is at most %d", maxReturns)
	}
	one := &imported{key: meta.QueueKey(string(l.VHost), string(l.Queue)), fate: fsm.Fate{Delivered: l.Redelivered, Returns: l.Returns}}
	if l.Delayed {
		one.key.Kind = meta.KindExchange
	}
	if l.DeadLetter != "" {
		one.fate.Reason, one.fate.Doomed = fsm.ParseReason(l.DeadLetter)
		if !one.fate.Doomed || l.Delayed {
			return nil, fmt.Errorf("unknown dead_letter reason %q", l.DeadLetter)
		}
	}
	if err = l.readPlace(one); err != nil {
		return nil, err
	}
	one.message, err = l.message()
	if err == nil && len(l.Declaration) > 0 {
		one.declaration, err = l.declaration(one.key)
	}
	return one, err
}

// readPlace takes where a message is in a history or a stream.
func (l *line) readPlace(one *imported) error {
	if l.LeftAs != "" || l.LeftAt != 0 {
		how, _ := fsm.ParseEnding(l.LeftAs)
		one.fate = fsm.Fate{Left: fsm.Departure{How: how, By: l.LeftAt}}
		if !one.fate.Left.IsValid() || l.Delayed {
			return fmt.Errorf("a queue's history has left_at in Unix milliseconds, and left_as is one of %s", strings.Join(fsm.EndingNames, ", "))
		}
	}
	one.offset = l.Offset
	for _, p := range l.Positions {
		one.positions = append(one.positions, fsm.Position{Name: string(p.Name), Next: segment.MessageID(p.Offset)})
	}
	if l.Offset != nil && *l.Offset > stream.MaxOffset || !queue.ArePositionsValid(one.positions) {
		return fmt.Errorf("an offset is at most %d, and a stream has at most %d positions with names of 1 to %d bytes",
			stream.MaxOffset, queue.MaxPositions, queue.MaxReaderNameBytes)
	}
	return nil
}

func (c *Content) message() (message.Message, error) {
	m := message.Message{Time: c.Time, Exchange: []byte(c.Exchange), RoutingKey: []byte(c.RoutingKey), Properties: c.Properties, Body: c.Body}
	m.Format, m.Hidden = c.Format, c.Hidden
	if m.Time == 0 {
		m.Time = time.Now().UnixMilli()
	}
	properties := message.Properties{Flags: message.FlagDeliveryMode, DeliveryMode: message.Persistent}
	if len(m.Properties) == 0 && m.Format == message.FormatAMQP091 {
		m.Properties = properties.Append(nil)
	}
	if m.EnvelopeBytes() > segment.MaxEnvelopeBytes {
		return m, segment.ErrEnvelopeTooLarge
	}
	err := m.Check()
	if err == nil {
		err = new(message.Parsed).Read(&m)
	}
	if err != nil && (m.Format != message.FormatStream || m.Check() != nil) { // A stream's producer may send what no route could take.
		return m, fmt.Errorf("properties: %w", err)
	}
	m.Hidden = c.Hidden
	m.FindFilterHash()
	if c.TTL != nil {
		m.TTL, m.HasTTL = *c.TTL, true
	}
	m.InheritsTTL, m.Mandatory, m.Replayed = !c.FinalTTL, c.Mandatory, c.Replayed
	m.DueAt = max(c.DueAt, 0)
	return m, nil
}

// declaration takes the line's own names, so that editing them moves the messages.
func (l *line) declaration(key meta.Key) (meta.Entity, error) {
	entity, err := meta.Decode(l.Declaration)
	switch e := entity.(type) {
	case *meta.Queue:
		e.VHost, e.Name = key.VHost, key.Name
		e.Durable, e.Owner = true, ""
	case *meta.Exchange:
		e.VHost, e.Name = key.VHost, key.Name
		e.Durable = true
	}
	if err != nil || entity.Key() != key {
		return nil, errors.New("the declaration is damaged, or is not a queue's")
	}
	return withLog(entity, segment.LogID{}), nil
}
