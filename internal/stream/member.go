package stream

import (
	"crypto/rand"
	"time"
)

// Member is one of some readers of which only one reads at a time, whichever nodes they use.
type Member struct {
	ask func(Report) (holds bool, err error)
	// turn starts or stops the reader, and returns once it has stopped.
	turn   func(holds bool)
	report Report
	left   chan struct{}
}

// Join adds a member to a group. Ask takes a report to the leader. Turn is called on the member's own goroutine.
func Join(group string, partition int, ask func(Report) (bool, error), turn func(holds bool)) *Member {
	m := &Member{ask: ask, turn: turn, left: make(chan struct{})}
	m.report = Report{Group: group, Member: rand.Text(), Joined: time.Now().UnixNano(), Partition: partition}
	go m.run(m.report)
	return m
}

// Leave gives up any turn, without a call to turn. It does not wait for the leader.
func (m *Member) Leave() {
	close(m.left)
	go m.sayGoodbye()
}

// Left closes with that.
func (m *Member) Left() <-chan struct{} { return m.left }

func (m *Member) sayGoodbye() {
	leaving := m.report
	leaving.Leaving = true
	_, _ = m.ask(leaving) // A leader that does not hear of it lets the member expire.
}

type answer struct {
	holds bool
	err   error
}

func (m *Member) run(report Report) {
	lease := time.NewTimer(turnLease)
	defer lease.Stop()
	set := func(holds bool) {
		if holds != report.Holds {
			report.Holds = holds
			m.turn(holds)
		}
	}
	for {
		asked, answers := time.Now(), make(chan answer, 1)
		go m.askOnce(report, answers)
		for waiting := true; waiting; {
			select {
			case <-m.left:
				<-answers
				m.sayGoodbye() // That report may have come after the first goodbye.
				return
			case <-lease.C:
				set(false)
			case a := <-answers:
				if left := turnLease - time.Since(asked); a.err == nil && left > 0 {
					lease.Reset(left)
					report.Waited = !a.holds
					set(a.holds)
				}
				waiting = false
			}
		}
	}
}

func (m *Member) askOnce(report Report, answers chan<- answer) {
	holds, err := m.ask(report)
	if err != nil {
		time.Sleep(newGroupPause)
	}
	answers <- answer{holds, err}
}
