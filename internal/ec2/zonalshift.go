package ec2

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/arczonalshift"
	shifttypes "github.com/aws/aws-sdk-go-v2/service/arczonalshift/types"

	"joiner.dev/joiner/internal/instancetype"
)

// RefreshZonalShift reads which zones the cluster is shifted away from. It does nothing unless
// Options.ZonalShift is set.
func (c *Cloud) RefreshZonalShift(ctx context.Context) error {
	if !c.options.ZonalShift {
		return nil
	}
	facts, err := c.lastingFacts(ctx)
	if err != nil {
		return err
	}
	out, err := c.shift.GetManagedResource(ctx, &arczonalshift.GetManagedResourceInput{ResourceIdentifier: &facts.arn})
	if err != nil {
		return called("arc-zonal-shift:GetManagedResource", err)
	}
	until := map[string]time.Time{}
	for _, shift := range out.ZonalShifts {
		if shift.AppliedStatus == shifttypes.AppliedStatusApplied {
			until[value(shift.AwayFrom)] = value(shift.ExpiryTime)
		}
	}
	for _, shift := range out.Autoshifts {
		if shift.AppliedStatus == shifttypes.AutoshiftAppliedStatusApplied {
			// An autoshift has no end of its own. This one holds only if readings stop.
			until[value(shift.AwayFrom)] = c.clock.Now().Add(time.Hour)
		}
	}
	c.shifts.mu.Lock()
	defer c.shifts.mu.Unlock()
	c.shifts.until = until
	return nil
}

// ShiftedZones returns the names of the classes' zones that the cluster is shifted away from, sorted.
func (c *Cloud) ShiftedZones() []string {
	c.shifts.mu.Lock()
	defer c.shifts.mu.Unlock()
	var zones []string
	for id, until := range c.shifts.until {
		if name := c.shifts.names[id]; name != "" && c.clock.Now().Before(until) {
			zones = append(zones, name)
		}
	}
	slices.Sort(zones)
	return zones
}

// shiftBook is keyed by zone id, which is how shifts name zones.
type shiftBook struct {
	mu    sync.Mutex
	until map[string]time.Time
	names map[string]string
}

func (b *shiftBook) learn(zones ...instancetype.Zone) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.names == nil {
		b.names = map[string]string{}
	}
	for _, zone := range zones {
		b.names[zone.ID] = zone.Name
	}
}

func (b *shiftBook) away(zoneID string, now time.Time) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return now.Before(b.until[zoneID])
}
