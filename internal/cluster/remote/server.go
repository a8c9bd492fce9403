package remote

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/warrenmq/warren/internal/amqptype"
	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/internal/mesh"
	"github.com/warrenmq/warren/internal/queue"
	"github.com/warrenmq/warren/segment"
)

var errUnknownQueue = errors.New("the queue's node does not have it")

// server acts on this node's queues for one other node's clients. Publishes and settlements
// run in the order sent. A call that may wait runs beside them, but never before what was sent ahead of it.
type server struct {
	stream    *mesh.Stream
	broker    Broker
	metadata  Metadata
	unsettled *unsettled
	lender    *lender
	// batch is reused by the stream's reader.
	batch segment.Batch

	mu    sync.Mutex
	sinks map[uint64]*peerSink
}

func newServer(stream *mesh.Stream, b Broker, metadata Metadata, l *lender) *server {
	return &server{stream: stream, broker: b, metadata: metadata, lender: l, unsettled: newUnsettled(), sinks: map[uint64]*peerSink{}}
}

// run serves until the link fails, and then takes back what the other node's clients held.
func (s *server) run() error {
	err := s.stream.Serve(s.mux())
	s.mu.Lock()
	sinks := slices.Collect(maps.Values(s.sinks))
	s.mu.Unlock()
	// Cancelling an auto-delete queue's consumer may wait for the cluster, and the requeue should not.
	for _, sink := range sinks {
		sink.stopDeliveries()
	}
	s.unsettled.releaseAll()
	for _, sink := range sinks {
		s.unsubscribe(sink.id)
	}
	s.unsettled.releaseAll()
	s.lender.takeBackAll()
	return err
}

func (s *server) mux() *mesh.Mux {
	mux := new(mesh.Mux)
	mux.HandleInOrder(publishCall, s.publish)
	mux.HandleInOrder(settleCall, s.settle)
	mux.HandleInOrder(annotateCall, s.annotate)
	mux.HandleInOrder(getCall, s.get)
	mux.HandleInOrder(replyCall, s.reply)
	mux.Handle(stageCall, s.lender.stage)
	mux.HandleInOrder(returnCall, s.lender.takeBack)
	s.handleFlow(mux, startCall, (*peerSink).start)
	s.handleFlow(mux, creditCall, func(sink *peerSink, bytes int64, _ bool) { sink.credit(bytes) })
	s.handleFlow(mux, grantCall, func(sink *peerSink, count int64, _ bool) { sink.grant(count) })

	handle(s, mux, statusCall, func(local broker.QueueHandle, _ mesh.None) (queue.Status, error) { return local.Status() })
	handle(s, mux, purgeCall, func(local broker.QueueHandle, _ mesh.None) (int, error) { return local.Purge() })
	handle(s, mux, deleteCall, func(local broker.QueueHandle, r deleteRequest) (int, error) {
		return local.Delete(r.IfUnused, r.IfEmpty)
	})
	handle(s, mux, commitCall, func(local broker.QueueHandle, _ mesh.None) (mesh.None, error) { return mesh.None{}, local.Commit(nil) })
	handle(s, mux, inspectCall, broker.QueueHandle.Inspect)
	consumeCall.Handle(mux, func(_ string, call forQueue[consumeRequest]) (mesh.None, error) {
		return mesh.None{}, errorForClient(s.consume(call.Target, call.Request))
	})
	unsubscribeCall.Handle(mux, func(_ string, id uint64) (mesh.None, error) {
		s.unsubscribe(id)
		return mesh.None{}, nil
	})
	listeningCall.Handle(mux, func(_ string, a replyAddress) (bool, error) { return s.broker.Listening(a.VHost, a.Name), nil })
	return mux
}

// handle has a procedure carried out on the queue that it names.
func handle[Request, Response any](s *server, mux *mesh.Mux, procedure mesh.Procedure[forQueue[Request], Response],
	act func(broker.QueueHandle, Request) (Response, error),
) {
	procedure.Handle(mux, func(_ string, call forQueue[Request]) (response Response, err error) {
		local, err := s.find(call.Target)
		if err == nil {
			response, err = act(local, call.Request)
		}
		return response, errorForClient(err)
	})
}

// handleFlow takes a call that has a consumer, an amount and perhaps a flag.
func (s *server) handleFlow(mux *mesh.Mux, m mesh.Method, take func(sink *peerSink, amount int64, flag bool)) {
	const maxAmount = 1 << 40 // Sums of these cannot overflow.
	mux.HandleInOrder(m, func(request mesh.Request) error {
		r := field.Reader{Rest: request.Body}
		sink, amount := s.sink(r.Number()), min(r.Number(), maxAmount)
		flag := r.More() && r.Flag()
		if sink != nil && r.Err() == nil {
			take(sink, int64(amount), flag)
		}
		return r.Err()
	})
}

// lookUp returns nil for a queue that this node does not know. It refuses a call for
// another leader epoch, which could overtake one that this node has refused already.
func (s *server) lookUp(t target) (broker.QueueHandle, error) {
	local, epoch := s.broker.LocalQueue(t.Log)
	switch {
	case t.Epoch == 0 || t.Epoch == epoch:
		return local, nil
	case !s.metadata.HasDurableLog(t.Log):
		return nil, queue.ErrDeleted // It was served from here, and is no longer declared.
	}
	return nil, queue.ErrMoved
}

// find is lookUp, and waits to tell a queue that is gone from one whose declaration has yet to arrive here.
func (s *server) find(t target) (broker.QueueHandle, error) {
	if local, err := s.lookUp(t); local != nil || err != nil {
		return local, err
	}
	if s.metadata.Barrier() != nil {
		return nil, broker.ErrNodeDown
	}
	if local, _ := s.lookUp(t); local != nil {
		return local, nil
	}
	return nil, queue.ErrDeleted
}

// forwardedReceipt answers a forwarded publish, from the queue's own sync or commit. It implements queue.Receipt.
type forwardedReceipt struct {
	responder mesh.Responder
	refused   []uint64
}

func (r *forwardedReceipt) Refused(position int) { r.refused = append(r.refused, uint64(position)) }

func (r *forwardedReceipt) Synced(err error) {
	r.responder.Reply(errorForClient(err), func(dst []byte) []byte { return field.AppendNumbers(dst, r.refused...) })
}

func (s *server) publish(request mesh.Request) error {
	r := field.Reader{Rest: request.Body}
	t, persistent, source, sequence := readTarget(&r), r.Flag(), r.Number(), r.Number()
	if err := errors.Join(r.Err(), s.batch.Decode(r.Rest)); err != nil {
		return fmt.Errorf("a forwarded batch: %w", err)
	}
	defer s.batch.Reset()
	s.batch.Source, s.batch.Sequence = source, sequence
	local, refusal := s.lookUp(t)
	if refusal == nil {
		refusal = s.lender.attach(&s.batch)
	}
	switch {
	case refusal != nil:
		request.Reply(refusal, nil)
	case local == nil && request.WantsReply():
		s.refuseUnknown(request.Responder, t)
	case local == nil:
	case request.WantsReply():
		local.Publish(&s.batch, persistent, &forwardedReceipt{responder: request.Responder})
	default:
		local.Publish(&s.batch, persistent, nil)
	}
	return nil
}

// refuseUnknown tells a publish to a queue that has just been deleted from one that came before its declaration.
func (s *server) refuseUnknown(responder mesh.Responder, t target) {
	responder.Go(func() {
		_, err := s.find(t)
		if !errors.Is(err, queue.ErrDeleted) {
			err = errUnknownQueue
		}
		responder.Reply(err, nil)
	})
}

func (s *server) settle(request mesh.Request) error {
	r := field.Reader{Rest: request.Body}
	outcome := queue.Outcome(min(r.Number(), uint64(queue.Nack)))
	settle(s.unsettled.takeRuns(&r), outcome)
	request.Reply(nil, nil)
	return r.Err()
}

func (s *server) annotate(request mesh.Request) error {
	r := field.Reader{Rest: request.Body}
	message, held := s.unsettled.get(r.Number())
	annotations, _, err := amqptype.Check(r.Bytes())
	if held && err == nil {
		message.Holder.local.Annotate(message.Held, annotations)
	}
	return cmp.Or(r.Err(), err)
}

func (s *server) get(request mesh.Request) error {
	r, responder := field.Reader{Rest: request.Body}, request.Responder
	t, noAck := readTarget(&r), r.Flag()
	if r.Err() != nil {
		return r.Err()
	}
	responder.Go(func() {
		local, err := s.find(t)
		if err != nil {
			responder.Reply(errorForClient(err), nil)
			return
		}
		found, err := local.Get(noAck, func(d *queue.Delivery, left int) {
			tag := s.unsettled.add(&holder{local: local, noAck: noAck}, []queue.Delivery{*d})
			large := s.lender.lend(t.Log, d)
			responder.Reply(nil, func(dst []byte) []byte { return appendDelivery(field.AppendNumbers(dst, uint64(left)), tag, d, large) })
		})
		if !found {
			responder.Reply(errorForClient(err), nil)
		}
	})
	return nil
}

func (s *server) reply(request mesh.Request) error {
	r := field.Reader{Rest: request.Body}
	vhost, name, m := r.Text(), r.Text(), readMessage(&r)
	if r.Err() == nil {
		s.broker.Reply(vhost, name, &m)
	}
	return r.Err()
}

func (s *server) sink(id uint64) *peerSink {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.sinks[id]
}

func (s *server) consume(t target, request consumeRequest) error {
	local, err := s.find(t)
	if err != nil {
		return err
	}
	sink := &peerSink{
		holder: holder{local: local, noAck: request.Options.NoAck}, id: request.Consumer, log: t.Log,
		stream: s.stream, unsettled: s.unsettled, lender: s.lender, readsStream: request.Options.Stream != nil,
	}
	sink.sharesALimit.Store(sink.readsStream) // A reader does not wait to be started, but for its first grant.
	sink.window.Store(consumerWindowBytes)
	if sink.consumer, err = local.Consume(request.Options, sink); err != nil {
		return err
	}
	s.mu.Lock()
	taken := s.sinks[sink.id] != nil
	if !taken {
		s.sinks[sink.id] = sink
	}
	s.mu.Unlock()
	if taken {
		local.Unsubscribe(sink.consumer)
		return fmt.Errorf("consumer %d exists already", sink.id)
	}
	return nil
}

func (s *server) unsubscribe(id uint64) {
	sink := s.sink(id)
	if sink == nil {
		return
	}
	sink.local.Unsubscribe(sink.consumer)
	s.mu.Lock()
	delete(s.sinks, id)
	s.mu.Unlock()
	if sink.cancelled.Load() {
		s.unsettled.forget(&sink.holder) // Its queue has ended here.
	}
}
