// Package backup copies a running broker's definitions and messages to a stream, and back.
//
//	"WARRENBK" | version | zstd( manifest | definitions | (queue | (messages | history | offsets)...)... | trailer )
//
// Each part is a frame: its kind, its length, its XXH64, and its content. So no
// damaged byte is restored, and a stream that was cut short has no trailer.
package backup

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"

	"github.com/cespare/xxhash/v2"
	"github.com/klauspost/compress/zstd"

	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/meta"
	"github.com/warrenmq/warren/internal/queue"
	"github.com/warrenmq/warren/internal/queue/fsm"
	"github.com/warrenmq/warren/internal/stream"
	"github.com/warrenmq/warren/segment"
)

const (
	magic   = "WARRENBK"
	version = 2
	// maxFrameBytes has room for the largest body that a broker can be set to take.
	maxFrameBytes  = 600 << 20
	maxWindowBytes = 8 << 20
	framingBytes   = 13
)

// The kinds of frame.
const (
	// frameManifest names the queues that have messages.
	frameManifest = iota + 1
	frameDefinitions
	// frameQueue names the one that the next frames' messages are in.
	frameQueue
	frameMessages
	frameTrailer
	// frameHistory has messages that have left the queue, each after how and when.
	frameHistory
	// frameOffsets has the offset of a stream's next message, and any stored positions.
	frameOffsets
)

// InvalidError reports a stream that is not a whole backup, or one that cannot be restored here.
type InvalidError struct{ error }

func invalid(reason string) error { return InvalidError{errors.New(reason)} }

// Summary counts a backup's queues that have messages, and those.
type Summary struct {
	Queues   uint64 `json:"queues"`
	Messages uint64 `json:"messages"`
	// History counts the messages that had left their queues, and were kept.
	History uint64 `json:"history,omitempty"`
	// Unreadable counts the messages that were left out because they were damaged.
	Unreadable uint64 `json:"unreadable,omitempty"`
	// Missing describes the queues that were left out because they were out of reach.
	Missing []string `json:"missing,omitempty"`
}

func writeFrame(dst io.Writer, kind byte, content []byte) error {
	framing := binary.LittleEndian.AppendUint32([]byte{kind}, uint32(len(content)))
	_, err := dst.Write(binary.LittleEndian.AppendUint64(framing, xxhash.Sum64(content)))
	if err == nil {
		_, err = dst.Write(content)
	}
	return err
}

// readFrames visits each frame, whose content lasts for the visit.
func readFrames(src io.Reader, visit func(kind byte, content []byte) error) error {
	var header [len(magic) + 4]byte
	if _, err := io.ReadFull(src, header[:]); err != nil || string(header[:len(magic)]) != magic {
		return invalid("it is not a Warren backup")
	} else if found := binary.LittleEndian.Uint32(header[len(magic):]); found > version {
		return invalid(fmt.Sprintf("the backup's format %d is newer than this release reads", found))
	}
	in, err := zstd.NewReader(src, zstd.WithDecoderMaxWindow(maxWindowBytes), zstd.WithDecoderConcurrency(1))
	if err != nil {
		return err
	}
	defer in.Close()
	var content bytes.Buffer
	for {
		var framing [framingBytes]byte
		if _, err = io.ReadFull(in, framing[:]); errors.Is(err, io.EOF) {
			return nil
		}
		size := int64(binary.LittleEndian.Uint32(framing[1:]))
		if content.Reset(); err == nil && size <= maxFrameBytes {
			_, err = io.CopyN(&content, in, size) // It takes memory as the bytes arrive.
		}
		if err != nil {
			return InvalidError{fmt.Errorf("the backup is damaged or cut short: %w", err)}
		} else if size > maxFrameBytes || xxhash.Sum64(content.Bytes()) != binary.LittleEndian.Uint64(framing[5:]) {
			return invalid("the backup is damaged")
		} else if err = visit(framing[0], content.Bytes()); err != nil {
			return err
		}
	}
}

func appendKey(dst []byte, key meta.Key) []byte {
	return field.AppendBytes(field.AppendNumbers(dst, field.Flag(key.Kind == meta.KindExchange)), key.VHost, key.Name)
}

func readKey(d *field.Reader) meta.Key {
	if d.Flag() {
		return meta.ExchangeKey(d.Text(), d.Text())
	}
	return meta.QueueKey(d.Text(), d.Text())
}

// A message's flags. Version 1 has only the first.
const (
	hasTTL = 1 << iota
	hasFinalTTL
	isMandatory
	isReplayed
	hasDue
	hasHidden
)

// The rest of the flags, from this bit up, is the message's format tag.
const formatShift = 8

func appendMessage(dst []byte, m *message.Message) []byte {
	flags := hasTTL*field.Flag(m.HasTTL) | hasFinalTTL*field.Flag(!m.InheritsTTL) | isMandatory*field.Flag(m.Mandatory) |
		isReplayed*field.Flag(m.Replayed) | hasDue*field.Flag(m.DueAt != 0) | hasHidden*field.Flag(len(m.Hidden) > 0) | uint64(m.Format)<<formatShift
	dst = field.AppendNumbers(dst, uint64(m.Time), flags)
	if m.DueAt != 0 {
		dst = field.AppendNumbers(dst, uint64(m.DueAt))
	}
	if len(m.Hidden) > 0 {
		dst = field.AppendBytes(dst, m.Hidden)
	}
	dst = field.AppendNumbers(dst, uint64(m.TTL), uint64(m.Priority))
	return field.AppendBytes(dst, m.Exchange, m.RoutingKey, m.Properties, m.Body)
}

var errMalformedMessage = invalid("the backup has a malformed message")

func readMessage(d *field.Reader) (m message.Message, valid bool) {
	const maxNameBytes = 255
	arrived, flags := int64(d.Number()), d.Number()
	var due int64
	if flags&hasDue != 0 {
		due = max(int64(d.Number()), 0)
	}
	var hidden []byte
	if flags&hasHidden != 0 {
		hidden = d.Bytes()
	}
	m = message.Message{
		Format: message.Format(min(flags>>formatShift, math.MaxUint8)), Hidden: hidden,
		Time: arrived, DueAt: due, TTL: int64(d.Number()), Priority: uint8(d.Number()),
		HasTTL: flags&hasTTL != 0, InheritsTTL: flags&hasFinalTTL == 0, Mandatory: flags&isMandatory != 0, Replayed: flags&isReplayed != 0,
		Exchange: d.Bytes(), RoutingKey: d.Bytes(), Properties: d.Bytes(), Body: d.Bytes(),
	}
	return m, d.Err() == nil && m.Time >= 0 && m.TTL >= 0 && max(len(m.Exchange), len(m.RoutingKey)) <= maxNameBytes
}

func readMessages(d *field.Reader) (messages []message.Message, err error) {
	for d.More() {
		m, valid := readMessage(d)
		if !valid || len(messages) == pageMessages {
			return nil, errMalformedMessage
		}
		messages = append(messages, m)
	}
	return messages, nil
}

func appendDeparted(dst []byte, e *queue.Entry) []byte {
	return appendMessage(field.AppendNumbers(dst, uint64(e.Left.How), uint64(e.Left.By)), &e.Message)
}

func readDeparted(d *field.Reader) (entries []queue.Entry, err error) {
	for d.More() {
		var e queue.Entry
		var valid bool
		e.Left = fsm.Departure{How: fsm.Ending(min(d.Number(), math.MaxUint8)), By: fsm.Time(d.Number())}
		e.Message, valid = readMessage(d)
		if !valid || !e.Left.IsValid() || len(entries) == pageMessages {
			return nil, errMalformedMessage
		}
		entries = append(entries, e)
	}
	return entries, nil
}

func appendOffsets(dst []byte, next segment.MessageID, positions []fsm.Position) []byte {
	dst = field.AppendNumbers(dst, uint64(next))
	for _, p := range positions {
		dst = field.AppendNumbers(field.AppendBytes(dst, p.Name), uint64(p.Next))
	}
	return dst
}

func readOffsets(d *field.Reader) (next segment.MessageID, positions []fsm.Position, err error) {
	next = segment.MessageID(d.Number())
	for d.More() {
		positions = append(positions, fsm.Position{Name: d.Text(), Next: segment.MessageID(d.Number())})
	}
	if d.Err() != nil || next > stream.MaxOffset || !queue.ArePositionsValid(positions) {
		return 0, nil, invalid("the backup has malformed offsets of a stream")
	}
	return next, positions, nil
}
