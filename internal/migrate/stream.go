package migrate

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/warrenmq/warren/internal/admin"
	"github.com/warrenmq/warren/internal/link"
	"github.com/warrenmq/warren/internal/message"
)

// originHeader has a copied message's offset at the source. The last copy's is where a drain goes on from.
const originHeader = "x-original-stream-offset"

var (
	errStreamBack  = errors.New("a stream is copied only to Warren")
	errStreamInUse = errors.New("the destination's stream ends in a message that no drain has copied, so older ones would come after it")
)

// copyStream makes a pump one that copies the rest of a stream, and leaves the source as it is.
func (t *turn) copyStream(ctx context.Context, pump *link.Pump) error {
	if !t.drain.to.isWarren {
		return errStreamBack
	}
	next, resumes, err := t.findCopied(ctx)
	if err != nil {
		return err
	}
	pump.Place = new(link.Place)
	pump.Arguments = message.Table{{Name: message.OffsetHeader, Value: message.Int64(next)}}
	redirect := pump.Rewrite
	pump.Rewrite = func(m *message.Message, redelivered bool) bool {
		offset, _ := m.Offset()
		if !resumes {
			resumes = true
			t.startAt(ctx, offset)
		}
		m.EditHeaders(func(headers message.Table) message.Table {
			return headers.Without(message.OffsetHeader).With(originHeader, message.Int64(offset))
		})
		return redirect(m, redelivered)
	}
	return nil
}

// findCopied returns the source's offset after the destination's last message, if that has any.
func (t *turn) findCopied(ctx context.Context) (next int64, found bool, err error) {
	look := func(position uint64) (admin.MessagePage, error) {
		ctx, cancel := context.WithTimeout(ctx, requestTimeout)
		defer cancel()
		return admin.Ask[admin.MessagePage](ctx, t.drain.to.api, admin.Request{
			Method: http.MethodGet, Path: []string{"messages", string(t.VHost), string(t.Name)},
			Query: url.Values{"offset": {strconv.FormatUint(position, 10)}, "count": {"1"}, "truncate": {"0"}},
		})
	}
	page, err := look(0)
	if err == nil && page.Total > 1 {
		page, err = look(page.Total - 1)
	}
	switch {
	case err != nil:
		return 0, false, fmt.Errorf("reading the destination's stream: %w", err)
	case page.Total == 0:
		return 0, false, nil
	case len(page.Messages) == 0 || page.Messages[0].Properties.Headers == nil:
		return 0, false, errStreamInUse
	}
	last, isCopy := valueOf(*page.Messages[0].Properties.Headers, originHeader).AsInt()
	if !isCopy {
		return 0, false, errStreamInUse
	}
	return last + 1, true, nil
}

// startAt has the copies keep their offsets. If it fails they still have them in a header.
func (t *turn) startAt(ctx context.Context, offset int64) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	body := fmt.Appendf(nil, `{"offset":%d}`, offset)
	_, _ = t.drain.to.api.Send(ctx, admin.Request{Method: http.MethodPost, Path: []string{"streams", string(t.VHost), string(t.Name), "start"}, Body: body})
}

// noteQuiet takes a stream's mover to have caught up once it has been reading, with nothing to copy, for a while.
func (m *mover) noteQuiet(progressed bool, quiet time.Duration) {
	switch {
	case progressed || m.problem() != "" || m.meter.Pending() > 0:
		m.quietSince, m.caughtUp = time.Time{}, false
	case !m.pumping.Load():
		m.quietSince = time.Time{}
	case m.quietSince.IsZero():
		m.quietSince = time.Now()
	case time.Since(m.quietSince) >= quiet:
		m.caughtUp = true
	}
}

// discountStreams has a stream count only what is left to copy, as copying takes nothing out of it.
func (d *drain) discountStreams(queues []listedQueue) []listedQueue {
	for i := range queues {
		q := &queues[i]
		if !q.isStream() {
			continue
		}
		left := max(q.ready(), 1) // RabbitMQ's figure may be old, so only reading tells that there is nothing.
		if m := d.movers[q.queueID]; m != nil && m.caughtUp {
			left = 0
		} else if m != nil {
			left = max(left-m.moved, 1)
		}
		q.Ready, q.Unacked, q.All = &left, 0, left
	}
	return queues
}
