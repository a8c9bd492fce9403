package admin

import (
	"net/http"

	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/definitions"
)

const listedGroups = 20

// Groups is a queue's deepest keys, among the first Scanned of its Total messages. A count may be up to Margin too low.
type Groups struct {
	Groups  []Group `json:"groups"`
	Total   uint64  `json:"total"`
	Scanned uint64  `json:"scanned"`
	Margin  uint64  `json:"margin"`
}

// Group is a key, and how many of the queue's messages have it.
type Group struct {
	Key      definitions.Text `json:"key"`
	Messages uint64           `json:"messages"`
}

func listGroups(c *call) error {
	found, err := inspectMessages(c, broker.Inspection{Census: listedGroups})
	if err != nil {
		return err
	}
	census := found.Census
	groups := Groups{Groups: []Group{}, Total: census.Total, Scanned: census.Scanned, Margin: census.Margin}
	for _, depth := range census.Deepest {
		groups.Groups = append(groups.Groups, Group{definitions.Text(depth.Key), depth.Messages})
	}
	return reply(c.response, http.StatusOK, groups)
}
