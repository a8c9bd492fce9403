package auth

import (
	"log/slog"
	"sync/atomic"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
)

const (
	// maxAnswers bounds what one login remembers.
	maxAnswers = 1024
	// answerTime is how long an answer stands before the server is asked again, and retryTime how long a lack of one does.
	answerTime, retryTime = time.Minute, time.Second
)

// The kinds of Question that are not about a queue or an exchange.
const (
	KindVHost = "vhost"
	KindTopic = "topic"
)

// Question asks for a right to a resource. One about a virtual host has no Name or Right, and only one about a topic has a Key.
type Question struct {
	Resource
	Right Right
	Key   string
}

// askedGrants are those of a server that must be asked about each right. A client waits only for the
// first answer to a question. Later ones are fetched in the background, so a server that is down takes no right away.
type askedGrants struct {
	tags    []string
	ask     func(Question) (bool, error)
	logger  *slog.Logger
	answers *lru.Cache[Question, *answer]
}

type answer struct {
	allowed    bool
	until      time.Time
	refreshing atomic.Bool
}

// Asked returns the Grants that ask answers for. It logs that function's errors.
func Asked(tags []string, ask func(Question) (bool, error), logger *slog.Logger) Grants {
	answers, _ := lru.New[Question, *answer](maxAnswers) // It refuses only a size below 1.
	return &askedGrants{tags, ask, logger, answers}
}

func (g *askedGrants) Tags() []string { return g.tags }

func (g *askedGrants) MayEnter(vhost string) bool {
	return g.allows(Question{Resource: Resource{Kind: KindVHost, VHost: vhost}})
}

func (g *askedGrants) May(right Right, r Resource) bool {
	return g.allows(Question{Resource: r, Right: right})
}

func (g *askedGrants) Topics(vhost, exchange string) TopicRule {
	return func(right Right, key string) bool {
		return g.allows(Question{Resource{KindTopic, vhost, exchange}, right, key})
	}
}

func (g *askedGrants) allows(q Question) bool {
	known, found := g.answers.Get(q)
	switch {
	case found && time.Now().Before(known.until):
		return known.allowed
	case !found || !known.allowed:
		return g.fetch(q, false)
	case known.refreshing.CompareAndSwap(false, true):
		go g.fetch(q, true)
	}
	return true
}

// fetch keeps the last answer if it gets none.
func (g *askedGrants) fetch(q Question, last bool) bool {
	allowed, err := g.ask(q)
	lasts := answerTime
	if err != nil {
		g.logger.Warn("a permission could not be checked", "kind", q.Kind, "vhost", q.VHost, "name", q.Name, "error", err)
		allowed = last
	}
	if err != nil || !allowed {
		lasts = retryTime
	}
	g.answers.Add(q, &answer{allowed: allowed, until: time.Now().Add(lasts)})
	return allowed
}
