package replication_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

// A replica's files are damaged while it is stopped, and it then has to serve every message.
func TestDamagedReplicaHeals(t *testing.T) {
	t.Parallel()
	for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
			t.Parallel()
			c, random := start(t, setup{seed: seed, segmentBytes: 8 << 10}), rand.New(rand.NewPCG(seed, 0))
			words := c.node("a").fill("m", 20+random.IntN(10))
			want := c.converge()
			victim := c.node(everyone[random.IntN(len(everyone))])
			victim.powerCut()
			victim.damageRemains(random)
			victim = victim.reboot()
			c.eventually("the replica to heal", func() bool {
				if !c.converged() {
					return false
				}
				got, err := victim.contents()
				return err == nil && slices.Equal(got, want)
			})
			c.handOverTo(victim)
			victim.confirm("last")
			c.expect(words + " last")
		})
	}
}

func (n *node) damageRemains(random *rand.Rand) {
	disk := n.remains
	files := slices.DeleteFunc(disk.Files(), func(path string) bool {
		size, _ := disk.Size(path)
		return size == 0 || !strings.HasPrefix(path, "/data/queues/") && !strings.HasPrefix(path, "/data/replicas/") || !strings.HasSuffix(path, ".seg")
	})
	// The newest files matter most.
	path := files[max(random.IntN(len(files)), random.IntN(len(files)))]
	raw, err := disk.Bytes(path)
	check(n.t, err)
	offset, how := random.Int64N(1+int64(len(strings.TrimRight(string(raw[1:]), "\x00")))), random.IntN(4)
	switch how {
	case 0:
		err = disk.Remove(path)
	case 1:
		err = disk.Cut(path, offset)
	default:
		err = disk.Flip(path, offset)
	}
	n.note("%s has %s of %v %s at %d", n.name, path, files, []string{"removed", "cut", "flipped", "flipped"}[how], offset)
	check(n.t, err)
}
