package fsm

import (
	"github.com/warrenmq/warren/index"
	"github.com/warrenmq/warren/segment"
)

const (
	// A target that takes nothing is tried again after twice as long each time.
	minTargetPauseMillis = 2
	maxTargetPauseMillis = 1000
	// probeMessages is how many are offered to a target that took none the last time.
	probeMessages = 16
	// reroutePollMillis is how often messages that are held up look whether the routes have changed.
	reroutePollMillis = 250
	// Passes over them are so far apart that they read no more than this in a millisecond, on average.
	reroutedMessagesPerMilli = 20
	reroutedBytesPerMilli    = 50 << 10
)

// outbox knows what each doomed message waits for, so that a target which is
// full, missing or down holds up only its own. It has sets of IDs and no
// bodies, and is built anew from the doomed messages when a log opens.
type outbox struct {
	// fresh messages have not been routed yet.
	fresh index.Set
	// unroutable ones wait for the routes to change.
	unroutable index.Set
	backlogs   map[segment.LogID]*backlog

	// rerouting is what is left of a pass over the messages that are held up, after a change of routes.
	rerouting index.Set
	// routesVersion is the oldest that any of them was routed by, and zero if that is in doubt.
	routesVersion uint64
	// nextPass is the earliest that another pass may begin.
	nextPass Time
	// turn rotates between the three kinds of work.
	turn int
}

// backlog is the messages that one target has yet to take.
type backlog struct {
	// owed includes sending, which is on its way now.
	owed, sending index.Set
	// limit is how many go in the next try, which is due at retryAt.
	limit          uint64
	retryAt, pause Time
	// letters are those that are sending, and results the target's answer once it has come.
	letters []RoutedLetter
	results []Result
}

// selection is the next messages to read and route.
type selection struct {
	ids index.Set
	// retried has, for each target that is being tried again, the ones that it is offered.
	retried map[segment.LogID]*index.Set
}

// isHeldUp reports whether some message has failed to leave.
func (o *outbox) isHeldUp() bool {
	for _, b := range o.backlogs {
		if b.pause > 0 {
			return true
		}
	}
	return o.unroutable.Len() > 0
}

// heldUp returns the messages that have no route, or wait for a target that has failed to take some.
func (o *outbox) heldUp() index.Set {
	all := o.unroutable.Clone()
	for _, b := range o.backlogs {
		if b.pause > 0 {
			all.AddSet(&b.owed)
		}
	}
	return all
}

// inTransit reports whether some message is on its first try.
func (o *outbox) inTransit() bool {
	for _, b := range o.backlogs {
		if b.pause == 0 {
			return true
		}
	}
	return o.fresh.Len() > 0
}

// nextDue returns when there is work next, which may be now or never.
func (o *outbox) nextDue(now Time, routesVersion uint64) Time {
	if o.fresh.Len()+o.rerouting.Len() > 0 {
		return now
	}
	due := Never
	for _, b := range o.backlogs {
		if b.sending.Len() == 0 {
			due = min(due, b.retryAt)
		}
	}
	switch {
	case !o.isHeldUp():
		return due
	case routesVersion != o.routesVersion:
		return min(due, o.nextPass)
	default:
		return min(due, now+reroutePollMillis)
	}
}

// next picks at most limit messages.
func (o *outbox) next(now Time, limit uint64) selection {
	for range 3 {
		var s selection
		o.turn++
		switch o.turn % 3 {
		case 0:
			s.ids = o.fresh.Take(0, limit)
		case 1:
			s = o.dueRetries(now, limit)
		default:
			s.ids = o.rerouting.Take(0, limit)
		}
		if s.ids.Len() > 0 {
			return s
		}
	}
	return selection{}
}

// schedulePass begins a pass if one is due. The pause before the next follows from the size of this one,
// and not from how long it takes, which a hung disk or an election can make as long as they like.
func (o *outbox) schedulePass(now Time, routesVersion uint64, doomedBytes int64) {
	switch {
	case o.rerouting.Len() > 0:
	case len(o.backlogs) == 0 && o.unroutable.Len() == 0:
		o.routesVersion = routesVersion
	case routesVersion != o.routesVersion && now >= o.nextPass && o.isHeldUp():
		o.rerouting, o.routesVersion = o.heldUp(), routesVersion
		o.nextPass = now + max(reroutePollMillis, Time(o.rerouting.Len())/reroutedMessagesPerMilli, doomedBytes/reroutedBytesPerMilli)
	}
}

func (o *outbox) dueRetries(now Time, limit uint64) selection {
	s := selection{retried: map[segment.LogID]*index.Set{}}
	for target, b := range o.backlogs {
		if b.retryAt <= now && b.sending.Len() == 0 {
			offered := b.owed.Take(0, min(b.limit, limit))
			s.retried[target] = &offered
			s.ids.AddSet(&offered)
		}
	}
	s.ids = s.ids.Take(0, limit)
	return s
}

// unfile forgets what messages were waiting for, as they have been routed again or have gone.
// A target that they are on their way to still owes its answer.
func (o *outbox) unfile(ids *index.Set) {
	o.fresh.RemoveSet(ids)
	o.unroutable.RemoveSet(ids)
	o.rerouting.RemoveSet(ids)
	for _, b := range o.backlogs {
		onTheirWay := b.sending.Common(&b.owed)
		b.owed.RemoveSet(ids)
		b.owed.AddSet(&onTheirWay)
	}
}

// forget drops messages that are no longer doomed.
func (o *outbox) forget(ids *index.Set) {
	o.unfile(ids)
	for _, b := range o.backlogs {
		b.owed.RemoveSet(ids)
	}
	o.tidy()
}

func (o *outbox) tidy() {
	for target, b := range o.backlogs {
		if b.owed.Len()+b.sending.Len() == 0 {
			delete(o.backlogs, target)
		}
	}
}

// owe files a message under a target.
func (o *outbox) owe(target segment.LogID, id segment.MessageID) *backlog {
	b := o.backlogs[target]
	if b == nil {
		if o.backlogs == nil {
			o.backlogs = map[segment.LogID]*backlog{}
		}
		b = &backlog{limit: parcelMessages}
		o.backlogs[target] = b
	}
	b.owed.Add(index.One(id))
	return b
}

// answered ends a target's try. It needs the taken messages no more.
func (o *outbox) answered(target segment.LogID, taken *index.Set, now Time) {
	b := o.backlogs[target]
	switch {
	case taken.Len() == b.sending.Len():
		b.limit = min(2*b.limit, parcelMessages)
		b.retryAt = 0
		b.pause = min(b.pause, minTargetPauseMillis)
	case taken.Len() > 0:
		b.limit = max(2*taken.Len(), probeMessages)
		b.pause = minTargetPauseMillis
		b.retryAt = now + b.pause
	default:
		b.limit = probeMessages
		b.pause = min(max(2*b.pause, minTargetPauseMillis), maxTargetPauseMillis)
		b.retryAt = now + b.pause
	}
	b.owed.RemoveSet(taken)
	b.sending.Clear()
	b.letters, b.results = nil, nil
}

// finished returns those of some messages that wait for nothing more.
func (o *outbox) finished(ids *index.Set) index.Set {
	done := ids.Clone()
	done.RemoveSet(new(ids.Common(&o.unroutable)))
	for _, b := range o.backlogs {
		if b.owed.Len() > 0 {
			done.RemoveSet(new(ids.Common(&b.owed)))
		}
	}
	return done
}

func (o *outbox) isSending(id segment.MessageID) bool {
	for _, b := range o.backlogs {
		if b.sending.Contains(id) {
			return true
		}
	}
	return false
}

func (o *outbox) isEmpty() bool { return o.fresh.Len()+o.unroutable.Len() == 0 && len(o.backlogs) == 0 }
