package replication

import "sync"

// followerProgress is what a leader knows of one other member.
type followerProgress struct {
	// It has entries up to match, and has said that it synced them up to acked.
	match, acked uint64
	// status is its answer to a probe during that contact with its node. Contact is zero when it is to be asked again.
	status  Status
	contact uint64
	// next is where the sender stopped reading for it.
	next cursor
}

// progress tracks a leader's followers. The zero value knows nothing of any.
type progress struct {
	mu sync.Mutex
	// followers is by member, with no vote.
	followers map[Member]*followerProgress
	// lostVoters has the nodes whose voting copy has gone in this term.
	lostVoters map[string]bool
}

// of is called with the lock held.
func (p *progress) of(m Member) *followerProgress {
	m.Voter = false
	f := p.followers[m]
	if f == nil {
		if p.followers == nil {
			p.followers = map[Member]*followerProgress{}
		}
		f = new(followerProgress)
		p.followers[m] = f
	}
	return f
}

func (p *progress) get(m Member) followerProgress {
	p.mu.Lock()
	defer p.mu.Unlock()
	return *p.of(m)
}

func (p *progress) update(m Member, change func(*followerProgress)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	change(p.of(m))
}

// accepted records that a follower has synced the entries up to an index.
func (p *progress) accepted(m Member, index uint64) {
	p.update(m, func(f *followerProgress) {
		f.match = max(f.match, index)
		f.acked = max(f.acked, index)
	})
}

// refused records that a follower has no more than the entries up to an index. It may
// have lost some that it acked, as damage to the very last ones looks like a torn tail.
func (p *progress) refused(m Member, last uint64) {
	p.update(m, func(f *followerProgress) {
		f.match = min(f.match, last)
		f.acked = min(f.acked, last)
	})
}

// doubt has a follower probed again.
func (p *progress) doubt(m Member) {
	p.update(m, func(f *followerProgress) { f.contact = 0 })
}

func (p *progress) noteLostVoter(node string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.lostVoters == nil {
		p.lostVoters = map[string]bool{}
	}
	p.lostVoters[node] = true
}

func (p *progress) isLostVoter(node string) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.lostVoters[node]
}
