package link

// A flow holds at most this much that its destination finds unfit, besides its prefetch.
const (
	maxUnfitMessages = 10_000
	maxUnfitBytes    = 256 << 20
)

// intake keeps a source from delivering more than a flow wants, as the rest would have to be given back.
//
// A consumer's prefetch, its window, cannot be changed, and each ack lets it deliver again. So the
// intake replaces its consumer whenever it needs another window. It starts the new one before it
// cancels the old, or an auto-delete queue would go. Where returns count, a window is at most
// half of what is wanted, which leaves room for both.
type intake struct {
	source        source
	prefetch      int
	countsReturns bool
	// readsStream gives it one consumer for good: another would start again, and what is not acked costs a stream nothing.
	readsStream bool

	// current is zero while there is no consumer.
	current, last consumerID
	window        int
	// unfit counts each consumer's unfit parcels.
	unfit      map[consumerID]int
	unfitCount int
	unfitBytes int
}

// demand is what an intake is to provide for.
type demand struct {
	// wanted is how many more messages the flow can forward. If loose, it can also forward a window more.
	wanted int64
	loose  bool
	// finish says that the flow is ending.
	finish bool
	// unacked is how many the flow holds, and acking has those that it is about to ack.
	unacked int
	acking  []*parcel
}

func newIntake(from source, prefetch int, countsReturns bool) *intake {
	return &intake{source: from, prefetch: prefetch, countsReturns: countsReturns, unfit: map[consumerID]int{}}
}

// regulate is called before each ack.
func (in *intake) regulate(d demand) error {
	for _, p := range d.acking {
		in.release(p)
	}
	window := in.windowFor(d)
	isFull := in.current != 0 && in.unfit[in.current] >= in.window && in.unfitCount < maxUnfitMessages && in.unfitBytes < maxUnfitBytes
	if window == in.window && (!isFull || in.readsStream) {
		return nil
	}
	old := in.current
	in.current, in.window = 0, 0
	if window > 0 {
		in.last++
		if err := in.source.consume(in.last, window); err != nil {
			return err
		}
		in.current, in.window = in.last, window
	}
	if old == 0 {
		return nil
	}
	return in.source.cancel(old)
}

func (in *intake) windowFor(d demand) int {
	wanted := int(min(d.wanted, int64(4*in.prefetch)))
	isExact := in.countsReturns && !d.loose
	switch {
	case in.readsStream && in.current != 0 && !d.finish:
		return in.window
	case in.readsStream && in.last == 0 && wanted > 0:
		return in.prefetch
	case wanted <= 0 || in.readsStream:
		return 0
	case in.current == 0 && !isExact:
		return min(in.prefetch, wanted)
	case in.current == 0:
		return max(1, min(in.prefetch, wanted/2))
	case isExact && wanted < 2*in.window:
		smaller := max(1, min(in.window, wanted)/2)
		if len(d.acking) > 0 || d.unacked+smaller <= in.prefetch {
			return smaller
		}
	case in.window < in.prefetch:
		larger := min(in.prefetch, wanted/3)
		if larger >= min(2*in.window, in.prefetch) {
			return larger
		}
	}
	return in.window
}

// setAside notes a parcel that the destination finds unfit, which is not to keep others waiting.
func (in *intake) setAside(p *parcel) {
	if p.unfit {
		return
	}
	p.unfit = true
	in.unfit[p.consumer]++
	in.unfitCount++
	in.unfitBytes += len(p.Body)
	if in.unfitBytes < maxUnfitBytes {
		in.source.setAside(p)
	}
}

// release undoes setAside for a parcel that has got through after all.
func (in *intake) release(p *parcel) {
	if !p.unfit {
		return
	}
	in.unfitCount--
	in.unfitBytes -= len(p.Body)
	in.unfit[p.consumer]--
	if in.unfit[p.consumer] == 0 {
		delete(in.unfit, p.consumer)
	}
}
