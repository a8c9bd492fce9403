package server

import (
	"context"

	"github.com/warrenmq/warren/internal/admin"
	"github.com/warrenmq/warren/internal/link"
	"github.com/warrenmq/warren/internal/stats"
)

// startLinks runs the shovels and federation links that fall to this node.
func (s *Server) startLinks(options link.Options, api *admin.Options) {
	if options.Broker, options.NodeName, options.Logger = s.broker, api.NodeName, s.logger; s.cluster != nil {
		options.Cluster = s.cluster.Links()
	}
	s.links = link.Start(options)
	api.PrepareDiscard = s.links.PrepareDiscard
	api.RestartLink = func(ctx context.Context, id stats.LinkID) bool {
		return s.links.Restart(id) || s.cluster != nil && s.cluster.Observer().RestartLink(ctx, id)
	}
}
