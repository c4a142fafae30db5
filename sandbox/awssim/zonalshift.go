package awssim

import (
	"fmt"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/arczonalshift"
	"github.com/aws/aws-sdk-go-v2/service/arczonalshift/types"
)

var zonalShiftOperations = []operation{rest("GET /managedresources/{resourceIdentifier}", (*request).getManagedResource)}

// ZonalShift moves a cluster's traffic away from a zone.
type ZonalShift struct {
	Cluster string
	// Zone is a zone's name or id.
	Zone string
	// Seconds is how long the shift lasts. Zero cancels the current one.
	Seconds float64
	// Auto makes it an autoshift, which AWS starts and whose end it does not announce.
	Auto bool
}

type zonalShift struct {
	id, zoneID string
	start, end time.Time
	auto       bool
}

// ShiftZone starts or cancels a zonal shift. Starting one also registers the cluster for them.
func (s *Sim) ShiftZone(shift ZonalShift) error {
	return s.withCluster(shift.Cluster, func(c *cluster) error {
		if shift.Seconds <= 0 {
			c.shift = nil
			return nil
		}
		z, ok := s.zoneNamed(shift.Zone)
		if !ok {
			return fmt.Errorf("%q is not a zone of %s, such as %s", shift.Zone, s.region, s.zones[0].name)
		}
		c.ZonalShift, c.shift = true, &zonalShift{s.newID("shift"), z.id, s.now(), s.now().Add(seconds(shift.Seconds)), shift.Auto}
		return nil
	})
}

func (r *request) getManagedResource(in *arczonalshift.GetManagedResourceInput) (any, error) {
	arn := aws.ToString(in.ResourceIdentifier)
	if err := r.authorize(target{arn: arn, keys: map[string]string{"arc-zonal-shift:ResourceIdentifier": arn}}); err != nil {
		return nil, err
	}
	for _, c := range r.clusters {
		if c.arn != arn || !c.ZonalShift {
			continue
		}
		out := &arczonalshift.GetManagedResourceOutput{
			Arn: &arn, Name: &c.Name, AppliedWeights: map[string]float32{}, ZonalShifts: []types.ZonalShiftInResource{},
			ZonalAutoshiftStatus: types.ZonalAutoshiftStatusDisabled,
		}
		for _, z := range r.zones {
			out.AppliedWeights[z.id] = 1
		}
		if shift := c.shift; shift != nil && r.now().Before(shift.end) {
			out.AppliedWeights[shift.zoneID] = 0
			if shift.auto {
				out.ZonalAutoshiftStatus = types.ZonalAutoshiftStatusEnabled
				out.Autoshifts = []types.AutoshiftInResource{{AwayFrom: &shift.zoneID, StartTime: &shift.start, AppliedStatus: types.AutoshiftAppliedStatusApplied}}
				return out, nil
			}
			out.ZonalShifts = append(out.ZonalShifts, types.ZonalShiftInResource{
				ZonalShiftId: &shift.id, ResourceIdentifier: &arn, AwayFrom: &shift.zoneID, StartTime: &shift.start, ExpiryTime: &shift.end,
				AppliedStatus: types.AppliedStatusApplied, ShiftType: types.ShiftTypeZonalShift, Comment: new("Simulated shift"),
			})
		}
		return out, nil
	}
	return nil, notFound("ResourceNotFoundException", "Resource %s is not registered for zonal shift.", arn)
}
