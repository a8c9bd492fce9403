package message

import (
	"bytes"
	"fmt"
	"math"
	"strconv"
)

const millisPerSecond = 1000

// The headers by which a publisher delays a message. The first wins.
const (
	delayPrefix         = "x-opt-delivery-"
	deliveryTimeHeader  = delayPrefix + "time"
	deliveryDelayHeader = delayPrefix + "delay"
)

// ReadDelay sets DueAt on the message that was read, if it asks for a time that lies ahead.
func (p *Parsed) ReadDelay(m *Message) error {
	if !bytes.Contains(p.Properties.Headers, []byte(delayPrefix)) {
		return nil
	}
	header, origin := deliveryTimeHeader, int64(0)
	value, found := FindField(p.Properties.Headers, header)
	if !found {
		header, origin = deliveryDelayHeader, m.Time
		if value, found = FindField(p.Properties.Headers, header); !found {
			return nil
		}
	}
	millis, valid := millisecondsIn(value)
	if _, isTime := value.AsTimestamp(); isTime && m.Format != FormatAMQP091 {
		if exact, isAnnotation := m.Sections().Annotations.Get(header).AsInt(); isAnnotation {
			millis = exact // The header has only its seconds.
		}
	}
	if !valid {
		return fmt.Errorf("header '%s' is %.40q of type %s, and must be a number of milliseconds", header, value, value.TypeName())
	}
	if delay := min(max(millis, 0)-(m.Time-origin), MaxMilliseconds); delay > 0 {
		m.DueAt = m.Time + delay
	}
	return nil
}

// millisecondsIn takes the forms in which clients send a large number.
func millisecondsIn(v Value) (millis int64, valid bool) {
	if seconds, isTime := v.AsTimestamp(); isTime {
		return int64(min(seconds, math.MaxInt64/millisPerSecond)) * millisPerSecond, true
	}
	if digits, isText := v.AsString(); isText {
		millis, err := strconv.ParseInt(digits, 10, 64)
		return millis, err == nil
	}
	if millis, isWhole := v.AsInt(); isWhole {
		return millis, true
	}
	fraction, isFloat := v.AsFloat()
	return int64(max(0, min(fraction, math.MaxInt64/2))), isFloat && !math.IsNaN(fraction)
}
