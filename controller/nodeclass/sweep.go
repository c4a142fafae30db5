package nodeclass

import (
	"context"
	"slices"
	"time"

	"joiner.dev/joiner/controller/services"
)

const (
	interfaceInterval = 5 * time.Minute
	// Interfaces are detached a little after their instance is terminated, so sweeps go on for a while.
	detachTime     = time.Minute
	detachInterval = 10 * time.Second
)

// sweeper removes what outlives its use in AWS.
type sweeper struct {
	svc            *services.Services
	lastInterfaces time.Time
}

func (s *sweeper) profiles(ctx context.Context) error {
	if !slices.ContainsFunc(s.svc.Cluster.Classes(), managesProfile) {
		return nil
	}
	return s.svc.Cloud.SweepInstanceProfiles(ctx, profilesInUse(s.svc, ""))
}

func (s *sweeper) interfaces(ctx context.Context) error {
	now, interval := s.svc.Clock.Now(), interfaceInterval
	if now.Sub(s.svc.Cloud.LastTermination()) < detachTime {
		interval = detachInterval
	}
	if now.Sub(s.lastInterfaces) < interval {
		return nil
	}
	s.lastInterfaces = now
	return s.svc.Cloud.SweepInterfaces(ctx)
}
