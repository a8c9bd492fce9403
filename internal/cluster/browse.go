package cluster

import (
	"bytes"
	"encoding/gob"
	"fmt"

	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/field"
)

// An inspection and its findings are rare and varied, so they travel as gob.

func appendGob[T any](dst []byte, value *T) []byte {
	buffer := bytes.NewBuffer(dst)
	_ = gob.NewEncoder(buffer).Encode(value) // Both types can always be encoded.
	return buffer.Bytes()
}

func (h *remoteHome) Inspect(call broker.Inspection) (found broker.Findings, err error) {
	_, r, err := h.link().call(msgInspect, appendGob(h.arguments(), &call))
	if err == nil {
		err = gob.NewDecoder(bytes.NewReader(r.Rest)).Decode(&found)
	}
	return found, err
}

func (h *roamingHome) Inspect(call broker.Inspection) (found broker.Findings, err error) {
	err = h.use(func(r *route) (err error) {
		found, err = r.Inspect(call)
		return err
	})
	return found, err
}

func (h *host) inspect(id uint64, m *field.Reader) error {
	log := readTarget(m)
	var call broker.Inspection
	if err := gob.NewDecoder(bytes.NewReader(m.Rest)).Decode(&call); err != nil {
		return fmt.Errorf("an inspection: %w", err)
	}
	h.calls.Go(func() {
		var found broker.Findings
		home, err := h.find(log)
		if err == nil {
			found, err = home.Inspect(call)
		}
		answer := appendGob(appendResult(nil, id, err), &found)
		h.out.Send(func(dst []byte) []byte { return append(dst, answer...) })
	})
	return nil
}
