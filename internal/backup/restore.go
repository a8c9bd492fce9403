package backup

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"strings"

	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/definitions"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/meta"
	"github.com/warrenmq/warren/internal/queue"
	"github.com/warrenmq/warren/internal/queue/fsm"
	"github.com/warrenmq/warren/segment"
)

// Restored is what a restore has done.
type Restored struct {
	Summary
	// StoppedLinks counts the shovels and upstreams that it has left stopped.
	StoppedLinks int `json:"stopped_links,omitempty"`
}

type restorer struct {
	broker *broker.Broker
	logger *slog.Logger
	// stopped has the links that were running when the backup was made, and have been imported stopped.
	stopped []meta.Key
	// hadHistory has the queues that had one before.
	hadHistory map[meta.Key]bool
	// queue is the one being filled, with what it has been given. The last of overflows may be its.
	queue     meta.Key
	messages  int64
	bytes     int64
	overflows []overflow
}

// overflow counts the messages that a queue's length limit has no room for.
type overflow struct {
	queue meta.Key
	count uint64
}

// RestoreOptions say what a restore takes from a backup, and under which other names.
type RestoreOptions struct {
	Scope, As  Scope
	StartLinks bool
}

// Restore imports a backup's definitions, and stores its messages. It changes
// nothing if one of its queues has messages already, which it could repeat.
//
// Shovels and federation upstreams are restored stopped, as the brokers that they lead to
// may still be serving the original. With StartLinks they start, once all the messages are back.
func Restore(b *broker.Broker, src io.Reader, options RestoreOptions, logger *slog.Logger) (Restored, error) {
	r := &restorer{broker: b, logger: logger, hadHistory: map[meta.Key]bool{}}
	if err := options.Scope.checkName(options.As); err != nil {
		return Restored{}, err
	}
	target := b.Definitions.Lookup(meta.VHostKey(cmp.Or(options.As.VHost, options.Scope.VHost)))
	chosen := &selection{to: r, scope: options.Scope, as: options.As, keepsVHost: target != nil}
	whole, err := read(src, chosen)
	chosen.Unreadable, chosen.Missing = whole.Unreadable, whole.Missing
	result := Restored{Summary: chosen.Summary, StoppedLinks: len(r.stopped)}
	var full []string
	for _, o := range r.overflows {
		result.Messages -= o.count
		full = append(full, fmt.Sprintf("%s is at its length limit, and lacks its last %d", broker.Describe(o.queue), o.count))
	}
	if err == nil && len(full) > 0 {
		err = invalid(strings.Join(full, "; ") + ": raise the limit, purge the queues and restore again")
	}
	if err != nil || !options.StartLinks {
		return result, err
	}
	for _, key := range r.stopped {
		if err = b.Definitions.StartLink(key); err != nil {
			return result, err
		}
		result.StoppedLinks--
	}
	return result, nil
}

func (r *restorer) begin(manifest []meta.Key, declared []byte) error {
	for _, key := range manifest {
		if r.broker.Definitions.Lookup(key) == nil {
			continue
		}
		found, err := r.broker.Inspector.Inspect(key, broker.Inspection{})
		if err != nil {
			return err
		}
		if found.Total > 0 {
			return invalid(broker.Describe(key) + " holds messages already: purge it, or restore into an empty broker")
		}
		if found, err = r.broker.Inspector.Inspect(key, broker.Inspection{Query: queue.Query{History: true}}); err != nil {
			return err
		}
		r.hadHistory[key] = found.Total > 0
	}
	declared, err := r.stopLinks(declared)
	if err != nil {
		return invalid("the backup's definitions are malformed: " + err.Error())
	}
	err = definitions.Restore(r.broker, declared, r.logger)
	if _, refused := errors.AsType[definitions.RefusedError](err); refused {
		return InvalidError{err}
	}
	return err
}

// stopLinks returns the definitions with their links stopped, but for those that this broker is running already.
func (r *restorer) stopLinks(declared []byte) ([]byte, error) {
	var sections map[string]json.RawMessage
	if err := json.Unmarshal(declared, &sections); err != nil || sections["parameters"] == nil {
		return declared, err
	}
	var parameters []definitions.Parameter
	if err := json.Unmarshal(sections["parameters"], &parameters); err != nil {
		return nil, err
	}
	for i, p := range parameters {
		if p.Stopped || p.Component != definitions.Shovel && p.Component != definitions.Upstream {
			continue
		}
		link, err := p.Entity()
		if err != nil {
			return nil, err
		}
		if present, exists := r.broker.Definitions.Lookup(link.Key()).(*meta.Parameter); !exists || !isSameLink(present, link) {
			parameters[i].Stopped = true
			r.stopped = append(r.stopped, link.Key())
		}
	}
	var err error
	if sections["parameters"], err = json.Marshal(parameters); err != nil {
		return nil, err
	}
	return json.Marshal(sections)
}

// isSameLink compares the values as an export writes them, since it escapes some characters.
func isSameLink(present, restored *meta.Parameter) bool {
	exported, err := json.Marshal(json.RawMessage(present.JSON))
	return err == nil && string(exported) == restored.JSON && present.User == restored.User && !present.Stopped
}

// store leaves out what a length limit has no room for, as the queue would drop its oldest for them.
func (r *restorer) store(key meta.Key, messages []message.Message) error {
	if key != r.queue {
		r.queue, r.messages, r.bytes = key, 0, 0
	}
	if last := len(r.overflows) - 1; last >= 0 && r.overflows[last].queue == key {
		r.overflows[last].count += uint64(len(messages))
		return nil
	}
	maxMessages, maxBytes := r.broker.Inspector.LengthLimits(key)
	for i := range messages {
		r.messages++
		r.bytes += int64(len(messages[i].Body))
		if r.messages > maxMessages || r.bytes > maxBytes {
			r.overflows = append(r.overflows, overflow{key, uint64(len(messages) - i)})
			return r.broker.Inspector.Restore(key, messages[:i])
		}
	}
	return r.broker.Inspector.Restore(key, messages)
}

// storeHistory leaves a queue that has one of its own as it is, as a second restore would double that.
func (r *restorer) storeHistory(key meta.Key, entries []queue.Entry) error {
	if len(entries) == 0 || r.hadHistory[key] {
		return nil
	}
	return r.broker.Inspector.RestoreHistory(key, entries)
}

func (r *restorer) storeOffsets(key meta.Key, next segment.MessageID, positions []fsm.Position) error {
	calls := []broker.StreamCall{{Verb: broker.SkipTo, Position: fsm.Position{Next: next}}}
	for _, position := range positions {
		calls = append(calls, broker.StreamCall{Verb: broker.StorePosition, Position: position})
	}
	for _, call := range calls {
		if _, err := r.broker.Inspector.Inspect(key, broker.Inspection{Stream: call}); err != nil {
			return err
		}
	}
	return nil
}
