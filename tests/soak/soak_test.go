//go:build external

package soak

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/warrenmq/warren/tests/internal/client"
	"github.com/warrenmq/warren/tests/internal/node"
)

var (
	duration = flag.Duration("soak", 3*time.Second, "how long to churn")
	seed     = flag.Uint64("seed", 1, "decides what the clients do")
	pace     = flag.Duration("pace", 80*time.Millisecond, "the time between the starts of two episodes")
)

const (
	// segmentBytes is small, so that logs roll and are reclaimed many times.
	segmentBytes = 1 << 20
	// A soak of this length keeps its standing queues while it measures, which
	// shows what they hold on to. That costs two waits for them to fall asleep.
	longSoak    = time.Minute
	maxEpisodes = 32
	maxFailures = 20
)

func TestMain(m *testing.M) { os.Exit(node.Main(m)) }

// soak is a cluster and the clients that outlive an episode.
type soak struct {
	t       *testing.T
	members []*node.Member
	// residents stay connected throughout, so what a connection keeps of its closed channels is measured.
	residents     []*client.Client
	keepsStanding bool
	rng           *rand.Rand
	episodes      atomic.Int64
	failures      atomic.Int64
}

func TestNodesReturnToIdleAfterChurn(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("the measurements come from /proc")
	}
	t.Logf("-seed %d -soak %v -pace %v", *seed, *duration, *pace)
	s := newSoak(t)
	gauges := newGauges(t, s.members)

	s.churn(min(*duration/10, 20*time.Second))
	gauges.takeIdleLevel()

	stopWatching := gauges.watchPeaks()
	s.churn(*duration)
	stopWatching()
	gauges.awaitIdleLevel()
}

func newSoak(t *testing.T) *soak {
	s := &soak{t: t, members: node.NewMembers(t, "a", "b", "c"), keepsStanding: *duration >= longSoak, rng: rand.New(rand.NewPCG(*seed, 0))}
	for _, m := range s.members {
		m.Tick = 10 * time.Second // No node fails here, and a busy machine must not make it seem so.
		m.Options.Config = fmt.Sprintf("segment_size = %d\nhandshake_timeout = 4s\nlog.console.level = error\n", segmentBytes)
		m.Options.Env = []string{fmt.Sprint("GODEBUG=memprofilerate=", heapSampleBytes)}
	}
	node.Form(s.members...)
	for _, m := range s.members {
		s.residents = append(s.residents, m.Dial())
	}
	return s
}

// churn plays shuffled rounds of every episode, at least one, beside traffic on the standing queues.
func (s *soak) churn(length time.Duration) {
	began, before := time.Now(), s.episodes.Load()
	traffic := s.startTraffic()
	var playing sync.WaitGroup
	room := make(chan struct{}, maxEpisodes)
	ticker := time.NewTicker(*pace)
	defer ticker.Stop()
	for round, again := plots(), true; again; again = time.Since(began) < length && !s.hopeless() {
		s.rng.Shuffle(len(round), func(i, j int) { round[i], round[j] = round[j], round[i] })
		for _, p := range round {
			<-ticker.C
			room <- struct{}{}
			e := s.newEpisode(p.title, s.rng)
			playing.Go(func() {
				e.play(p.play)
				<-room
			})
		}
	}
	playing.Wait()
	confirmed := traffic.finish()
	s.t.Logf("%d episodes and %d confirmed messages on the standing queues in %v", s.episodes.Load()-before, confirmed, time.Since(began).Round(time.Second))
}

func (s *soak) hopeless() bool { return s.failures.Load() >= maxFailures }
