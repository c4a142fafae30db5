package interruption

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"joiner.dev/joiner/internal/ec2"

	"joiner.dev/joiner/internal/engine/model"
)

const (
	statusCheckInterval = time.Minute
	// unauthorizedRetry keeps a missing permission out of the log, yet picks up its grant unaided.
	unauthorizedRetry = 30 * time.Minute
)

// statusChecks reads EC2's status checks into the engine's snapshots.
type statusChecks struct {
	responder
	next   time.Time
	latest atomic.Pointer[reading]
}

// reading holds the failing checks by the name of the claim.
type reading struct {
	checks map[string][]model.StatusCheck
	at     time.Time
}

func (s *statusChecks) extend(snapshot *model.Snapshot) {
	if latest := s.latest.Load(); latest != nil {
		snapshot.StatusChecks, snapshot.StatusChecksAt = latest.checks, latest.at
	}
}

func (s *statusChecks) round(ctx context.Context) error {
	claims, now := s.claimsByInstance(), s.svc.Clock.Now()
	if len(claims) == 0 || now.Before(s.next) {
		return nil
	}
	s.next = now.Add(statusCheckInterval - statusCheckPoll/2)
	checks, err := s.cloud.StatusChecks(ctx)
	earlier := s.latest.Load()
	if err != nil {
		s.latest.Store(nil)
		if ec2.IsUnauthorized(err) {
			s.next = now.Add(unauthorizedRetry)
			return fmt.Errorf("status checks are off until the controller's role allows ec2:DescribeInstanceStatus: %w", err)
		}
		return fmt.Errorf("reading status checks: %w", err)
	}
	current := &reading{checks: map[string][]model.StatusCheck{}, at: s.svc.Clock.Now()}
	for _, check := range checks {
		claim := claims[check.InstanceID]
		if claim == nil {
			continue
		}
		// A failure that EC2 does not date would seem new at every look, and never be due.
		if earlier != nil && !check.Since.Before(now) {
			for _, old := range earlier.checks[claim.Name] {
				if old.Category == check.Category {
					check.Since = old.Since
				}
			}
		}
		current.checks[claim.Name] = append(current.checks[claim.Name], model.StatusCheck{Category: check.Category, Since: check.Since})
	}
	s.latest.Store(current)
	if len(current.checks) > 0 {
		s.svc.Cluster.Touch()
	}
	return nil
}
