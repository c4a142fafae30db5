package awssim

import (
	"cmp"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"joiner.dev/joiner/sandbox/awssim/internal/wire"
)

const reservationEnded = "Server.CapacityReservationTermination: The reserved capacity was taken back"

// blockTeardown is how long before a capacity block's end EC2 terminates its instances.
const blockTeardown = 30 * time.Minute

type reservation struct {
	resource
	types.CapacityReservation
	// market is what a launch must name to use the reservation.
	market  types.MarketType
	closing bool
}

func (c *reservation) suits(l *launch) bool {
	return *c.InstanceType == l.Name && *c.AvailabilityZone == l.zone.name && string(c.Tenancy) == string(l.tenancy()) && c.market == l.market
}

func (c *reservation) take(slots int32) {
	c.AvailableInstanceCount = new(*c.AvailableInstanceCount - slots)
}

func (c *reservation) describe() types.CapacityReservation {
	d := c.CapacityReservation
	d.Tags = c.tagList()
	return d
}

func (s *Sim) leaveReservation(i *instance) {
	if i.reservation != nil {
		i.reservation.take(-1)
		i.reservation = nil
	}
}

func (s *Sim) addReservation(res resource, record types.CapacityReservation, z zone, slots int32, market types.MarketType) *reservation {
	c := &reservation{resource: res, CapacityReservation: record, market: market}
	c.CapacityReservationId, c.CapacityReservationArn, c.OwnerId, c.State = &c.id, &c.arn, &s.account, types.CapacityReservationStateActive
	c.AvailabilityZone, c.AvailabilityZoneId, c.TotalInstanceCount, c.AvailableInstanceCount = &z.name, &z.id, &slots, &slots
	c.CreateDate, c.StartDate, c.EndDateType = new(s.now()), new(s.now()), types.EndDateTypeUnlimited
	c.Tenancy, c.ReservationType = cmp.Or(c.Tenancy, types.CapacityReservationTenancyDefault), cmp.Or(c.ReservationType, types.CapacityReservationTypeDefault)
	c.InstanceMatchCriteria = cmp.Or(c.InstanceMatchCriteria, types.InstanceMatchCriteriaOpen)
	if c.EndDate != nil {
		c.EndDateType = types.EndDateTypeLimited
		s.after(c.EndDate.Sub(s.now()), func() { s.endReservation(c, types.CapacityReservationStateExpired) })
	}
	s.reservations[c.id] = c
	return c
}

// vacate turns the instances of an ordinary reservation into on-demand ones, and terminates those of any other.
func (s *Sim) vacate(c *reservation) {
	c.closing = true
	for _, id := range sortedKeys(s.instances) {
		switch i := s.instances[id]; {
		case i.reservation != c:
		case c.market == onDemand:
			s.leaveReservation(i)
		default:
			s.terminate(i, reservationEnded)
		}
	}
}

func (s *Sim) endReservation(c *reservation, state types.CapacityReservationState) {
	if c.State == types.CapacityReservationStateActive {
		s.vacate(c)
		c.State, c.AvailableInstanceCount = state, aws.Int32(0)
	}
}

func (r *request) checkReservable(instanceType *string, z zone, slots *int32) error {
	t, known := r.catalog.Lookup(aws.ToString(instanceType))
	switch {
	case !known:
		return r.invalid("Invalid value '%s' for InstanceType.", aws.ToString(instanceType))
	case !slices.Contains(t.Zones, z.source):
		return badRequest("Unsupported", "The instance type %s is not supported in %s.", t.Name, z.name)
	case aws.ToInt32(slots) < 1:
		return r.invalid("The instance count must be at least 1.")
	}
	return nil
}

func (r *request) createCapacityReservation(in *ec2.CreateCapacityReservationInput) (any, error) {
	res, err := r.create(reservationKind, in.TagSpecifications, in.DryRun)
	z, zoneErr := r.requestedZone(in.AvailabilityZone, in.AvailabilityZoneId)
	if err := cmp.Or(err, zoneErr, r.checkReservable(in.InstanceType, z, in.InstanceCount)); err != nil {
		return nil, err
	}
	if in.StartDate != nil || in.PlacementGroupArn != nil {
		return nil, notSimulated("future-dated reservations and reservations in placement groups")
	}
	return r.once(in.ClientToken, in, func() (any, error) {
		c := r.addReservation(res, *wire.Convert[types.CapacityReservation](in), z, *in.InstanceCount, onDemand)
		return &ec2.CreateCapacityReservationOutput{CapacityReservation: new(c.describe())}, nil
	})
}

var reservationFields = fields[*reservation]{
	"state":                   func(c *reservation) []string { return one(c.State) },
	"owner-id":                func(c *reservation) []string { return one(*c.OwnerId) },
	"instance-type":           func(c *reservation) []string { return one(*c.InstanceType) },
	"instance-platform":       func(c *reservation) []string { return one(c.InstancePlatform) },
	"instance-match-criteria": func(c *reservation) []string { return one(c.InstanceMatchCriteria) },
	"availability-zone":       func(c *reservation) []string { return one(*c.AvailabilityZone) },
	"tenancy":                 func(c *reservation) []string { return one(c.Tenancy) },
}

func (r *request) describeCapacityReservations(in *ec2.DescribeCapacityReservationsInput) (any, error) {
	reservations, next, err := describe(r, reservationKind, r.reservations, reservationFields,
		query{in.CapacityReservationIds, in.Filters, in.NextToken, in.MaxResults, in.DryRun}, nil)
	return &ec2.DescribeCapacityReservationsOutput{CapacityReservations: each(reservations, (*reservation).describe), NextToken: next}, err
}

func (r *request) cancelCapacityReservation(in *ec2.CancelCapacityReservationInput) (any, error) {
	c, err := use(r, reservationKind, r.reservations, in.CapacityReservationId, in.DryRun)
	if err != nil {
		return nil, err
	}
	if c.ReservationType == types.CapacityReservationTypeCapacityBlock {
		return nil, badRequest("UnsupportedOperation", "A Capacity Block cannot be cancelled.")
	}
	r.endReservation(c, types.CapacityReservationStateCancelled)
	return returned, nil
}

// describeCapacityBlockOfferings offers, in each zone of the type, a block that starts now.
func (r *request) describeCapacityBlockOfferings(in *ec2.DescribeCapacityBlockOfferingsInput) (any, error) {
	out := &ec2.DescribeCapacityBlockOfferingsOutput{}
	for _, z := range r.zones {
		if r.checkReservable(in.InstanceType, z, in.InstanceCount) == nil {
			id, end := r.newID("cbo"), r.now().Add(time.Duration(aws.ToInt32(in.CapacityDurationHours))*time.Hour)
			r.blockOfferings[id] = types.CapacityBlockOffering{
				CapacityBlockOfferingId: &id, InstanceType: in.InstanceType, InstanceCount: in.InstanceCount, AvailabilityZone: &z.name,
				CapacityBlockDurationHours: in.CapacityDurationHours, StartDate: new(r.now()), EndDate: &end,
			}
			out.CapacityBlockOfferings = append(out.CapacityBlockOfferings, r.blockOfferings[id])
		}
	}
	return out, r.authorizeDescribe(in.DryRun)
}

func (r *request) purchaseCapacityBlock(in *ec2.PurchaseCapacityBlockInput) (any, error) {
	res, err := r.create(reservationKind, in.TagSpecifications, in.DryRun)
	if err != nil {
		return nil, err
	}
	offer, ok := r.blockOfferings[aws.ToString(in.CapacityBlockOfferingId)]
	if !ok {
		return nil, badRequest("InvalidCapacityBlockOfferingId.NotFound", "The offering %s does not exist.", aws.ToString(in.CapacityBlockOfferingId))
	}
	delete(r.blockOfferings, *in.CapacityBlockOfferingId)
	z, _ := r.zoneNamed(*offer.AvailabilityZone)
	c := r.addReservation(res, types.CapacityReservation{
		InstanceType: offer.InstanceType, InstancePlatform: in.InstancePlatform, EndDate: offer.EndDate,
		InstanceMatchCriteria: types.InstanceMatchCriteriaTargeted, ReservationType: types.CapacityReservationTypeCapacityBlock,
	}, z, *offer.InstanceCount, types.MarketTypeCapacityBlock)
	r.after(offer.EndDate.Sub(r.now())-blockTeardown, func() { r.vacate(c) })
	return &ec2.PurchaseCapacityBlockOutput{CapacityReservation: new(c.describe())}, nil
}

// createInterruptibleAllocation lends a reservation's spare slots as a new, interruptible reservation.
func (r *request) createInterruptibleAllocation(in *ec2.CreateInterruptibleCapacityReservationAllocationInput) (any, error) {
	res, err := r.create(reservationKind, in.TagSpecifications, in.DryRun)
	source, sourceErr := find(reservationKind, r.reservations, aws.ToString(in.CapacityReservationId))
	if err := cmp.Or(err, sourceErr); err != nil {
		return nil, err
	}
	return r.once(in.ClientToken, in, func() (any, error) {
		slots := aws.ToInt32(in.InstanceCount)
		if slots < 1 || slots > *source.AvailableInstanceCount || source.market != onDemand {
			return nil, r.invalid("Reservation %s cannot lend %d instances.", source.id, slots)
		}
		source.take(slots)
		source.TotalInstanceCount = new(*source.TotalInstanceCount - slots)
		z, _ := r.zoneNamed(*source.AvailabilityZone)
		c := r.addReservation(res, types.CapacityReservation{
			InstanceType: source.InstanceType, InstancePlatform: source.InstancePlatform, EndDate: source.EndDate, Tenancy: source.Tenancy,
			InstanceMatchCriteria: types.InstanceMatchCriteriaTargeted, Interruptible: new(true),
		}, z, slots, types.MarketTypeInterruptibleCapacityReservation)
		source.InterruptibleCapacityAllocation = &types.InterruptibleCapacityAllocation{InterruptibleCapacityReservationId: &c.id, InstanceCount: &slots}
		return &ec2.CreateInterruptibleCapacityReservationAllocationOutput{SourceCapacityReservationId: &source.id, TargetInstanceCount: &slots, Status: "active"}, nil
	})
}
