package ec2

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/arczonalshift"
	shifttypes "github.com/aws/aws-sdk-go-v2/service/arczonalshift/types"
	"k8s.io/utils/clock"

	"joiner.dev/joiner/internal/instancetype"
)

type zonalShiftAPI interface {
	GetManagedResource(context.Context, *arczonalshift.GetManagedResourceInput, ...func(*arczonalshift.Options)) (*arczonalshift.GetManagedResourceOutput, error)
}

// ZonalShift follows the cluster's zonal shifts in Application Recovery Controller.
type ZonalShift struct {
	api     zonalShiftAPI
	clock   clock.PassiveClock
	cluster *Cluster
	enabled bool

	mu sync.Mutex
	// until and names are by zone id, which is how shifts name zones.
	until map[string]time.Time
	names map[string]string
}

// Refresh reads which zones the cluster is shifted away from. It does nothing unless
// Options.ZonalShift is set.
func (z *ZonalShift) Refresh(ctx context.Context) error {
	if !z.enabled {
		return nil
	}
	facts, err := z.cluster.immutableFacts(ctx)
	if err != nil {
		return err
	}
	out, err := z.api.GetManagedResource(ctx, &arczonalshift.GetManagedResourceInput{ResourceIdentifier: &facts.arn})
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
			until[value(shift.AwayFrom)] = z.clock.Now().Add(time.Hour)
		}
	}
	z.mu.Lock()
	defer z.mu.Unlock()
	z.until = until
	return nil
}

// ShiftedZones returns the names of the classes' zones that the cluster is shifted away from, sorted.
func (z *ZonalShift) ShiftedZones() []string {
	z.mu.Lock()
	defer z.mu.Unlock()
	var zones []string
	for id, until := range z.until {
		if name := z.names[id]; name != "" && z.clock.Now().Before(until) {
			zones = append(zones, name)
		}
	}
	slices.Sort(zones)
	return zones
}

// learn records the names of zones.
func (z *ZonalShift) learn(zones ...instancetype.Zone) {
	z.mu.Lock()
	defer z.mu.Unlock()
	for _, zone := range zones {
		z.names[zone.ID] = zone.Name
	}
}

func (z *ZonalShift) isAwayFrom(instance *Instance) bool {
	z.mu.Lock()
	until := z.until[instance.zoneID]
	z.mu.Unlock()
	return z.clock.Now().Before(until) || slices.Contains(z.ShiftedZones(), instance.Zone)
}
