package queue

import (
	"math"

	"github.com/warrenmq/warren/internal/queue/fsm"
)

// utilisationMillis is the time constant of the average.
const utilisationMillis = 5000

// utilisation is a moving average of whether a queue's consumers keep up: whether a new message would go out at once.
type utilisation struct {
	keepsUp bool
	// The average is as of since, which is when keepsUp last changed. That is zero while there is no consumer.
	since   fsm.Time
	average float64
}

func (u *utilisation) note(now fsm.Time, keepsUp bool) {
	switch {
	case u.since == 0 && keepsUp:
		*u = utilisation{true, now, 1}
	case u.since == 0:
		*u = utilisation{false, now, 0}
	case keepsUp != u.keepsUp:
		*u = utilisation{keepsUp, now, u.at(now)}
	}
}

func (u *utilisation) at(now fsm.Time) float64 {
	if u.since == 0 || now <= u.since {
		return u.average
	}
	kept := math.Exp(float64(u.since-now) / utilisationMillis)
	if u.keepsUp {
		return 1 - (1-u.average)*kept
	}
	return u.average * kept
}
