package nodeclass

import (
	"context"
	"slices"
	"time"

	"joiner.dev/joiner/controller/services"
)

const (
	interfaceInterval = 5 * time.Minute
	// Interfaces are detached a little after their instance is terminated, so frequent checks go on for a while.
	detachTime     = time.Minute
	detachInterval = 10 * time.Second
)

// garbageCollector removes what outlives its use in AWS.
type garbageCollector struct {
	svc            *services.Services
	lastInterfaces time.Time
}

func (g *garbageCollector) profiles(ctx context.Context) error {
	if !slices.ContainsFunc(g.svc.Cluster.Classes(), managesProfile) {
		return nil
	}
	return g.svc.Cloud.InstanceProfiles.GarbageCollect(ctx, profilesInUse(g.svc, ""))
}

func (g *garbageCollector) interfaces(ctx context.Context) error {
	now, interval := g.svc.Clock.Now(), interfaceInterval
	if now.Sub(g.svc.Cloud.Instances.LastTermination()) < detachTime {
		interval = detachInterval
	}
	if now.Sub(g.lastInterfaces) < interval {
		return nil
	}
	g.lastInterfaces = now
	return g.svc.Cloud.NetworkInterfaces.GarbageCollect(ctx)
}
