package ec2

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"

	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/ec2/internal/batch"
	"joiner.dev/joiner/internal/ec2/internal/discover"
	"joiner.dev/joiner/internal/engine/drift"
)

const (
	// freshFor is how long an instance that we launched may be missing from EC2's lists.
	freshFor = 5 * time.Minute
	// settleTime is how long we wait for instances that may or may not have been launched to show.
	settleTime = time.Minute
)

// Instance is an EC2 instance. One that EC2 does not list yet has only what its launch told.
type Instance struct {
	ID           string
	Type         string
	Zone         string
	CapacityType string
	ImageID      string
	// State is EC2's word: pending, running, shutting-down, terminated, stopping or stopped.
	State string
	// StateReason is EC2's account of the last change, such as why it terminated the instance.
	StateReason      string
	LaunchTime       time.Time
	SubnetID         string
	SecurityGroupIDs []string
	ReservationID    string
	PlacementGroupID string
	// Partition counts from 1, and is 0 outside a partition group or until EC2 tells.
	Partition int
	Tenancy   string
	Tags      map[string]string

	zoneID, stateCode          string
	rootDevice, firstInterface string
	// volumes is by device name.
	volumes map[string]string
}

// ProviderID returns the id that the instance's Node has.
func (i *Instance) ProviderID() string { return "aws:///" + i.Zone + "/" + i.ID }

// Gone reports whether the instance is terminated or shutting down.
func (i *Instance) Gone() bool {
	return i.terminated() || i.State == string(ec2types.InstanceStateNameShuttingDown)
}

func (i *Instance) terminated() bool { return i.State == string(ec2types.InstanceStateNameTerminated) }

var providerIDForm = regexp.MustCompile(`^aws://.*/(i-[0-9a-zA-Z]+)$`)

// InstanceID takes the instance's id from a Node's provider id.
func InstanceID(providerID string) (string, error) {
	match := providerIDForm.FindStringSubmatch(providerID)
	if match == nil {
		return "", fmt.Errorf("provider id %q is not of the form aws:///<zone>/<instance id>", providerID)
	}
	return match[1], nil
}

// Get returns an instance in any state. An instance that EC2 does not list is NotFound, unless it may
// just be too new; the error is then Transient.
func (c *Cloud) Get(ctx context.Context, id string) (instance *Instance, err error) {
	defer c.metrics.measure("Get", time.Now(), &err)
	if instance, err = c.describes.Do(ctx, "", id); err != nil || instance != nil {
		return instance, err
	}
	if _, fresh := c.fresh.Get(id); fresh || c.clock.Since(c.Lead()) < settleTime {
		return nil, failure(Transient, "InstanceNotVisible", "EC2 does not list instance %s, which may be too new", id)
	}
	return nil, failure(NotFound, reasonInstanceNotFound, "instance %s no longer exists", id)
}

// Ended reports whether an answer of Get shows the instance to be gone. A failure to get an answer does not.
func Ended(instance *Instance, err error) bool {
	return IsNotFound(err) || err == nil && instance.Gone()
}

// Lead notes that no other controller is launching any more, and returns when that was first so.
// Until a minute after that, an instance that EC2 does not list may be the last leader's.
func (c *Cloud) Lead() time.Time {
	c.leadingSince.CompareAndSwap(nil, new(c.clock.Now()))
	return *c.leadingSince.Load()
}

// List returns the cluster's instances that are not terminated, with those too new for EC2 to list.
func (c *Cloud) List(ctx context.Context) (instances []*Instance, err error) {
	defer c.metrics.measure("List", time.Now(), &err)
	unlisted := c.fresh.All()
	err = c.describe(ctx, func(instance *Instance) {
		delete(unlisted, instance.ID)
		if c.owns(instance) && !instance.terminated() {
			instances = append(instances, instance)
		}
	}, discover.Filter("tag:"+tagCluster, c.options.ClusterName), discover.Filter("tag-key", v1.LabelNodePool))
	if err != nil {
		return nil, err
	}
	for _, instance := range unlisted {
		instances = append(instances, instance)
	}
	return instances, nil
}

func (c *Cloud) owns(instance *Instance) bool {
	_, pooled := instance.Tags[v1.LabelNodePool]
	_, classed := instance.Tags[v1.LabelNodeClass]
	return pooled && classed && (instance.Tags[tagCluster] == c.options.ClusterName || instance.Tags[c.clusterTag()] == "owned")
}

// changeable reads an instance that is about to be changed, and refuses one that must be left alone.
func (c *Cloud) changeable(ctx context.Context, id string) (*Instance, error) {
	instance, err := c.Get(ctx, id)
	switch {
	case err != nil || instance.Gone():
		return instance, err
	case !c.owns(instance):
		return nil, failure(Configuration, "InstanceNotOwned", "instance %s lacks the tags of cluster %s's nodes (%s, %s and %s), so it is left alone",
			id, c.options.ClusterName, tagCluster, v1.LabelNodePool, v1.LabelNodeClass)
	case c.shifts.away(instance.zoneID, c.clock.Now()) || slices.Contains(c.ShiftedZones(), instance.Zone):
		return nil, failure(Transient, "ZonalShiftActive", "instance %s is left alone while the cluster is shifted away from %s", id, instance.Zone)
	}
	return instance, nil
}

// Terminate returns nil while the instance is on its way out, and a NotFound error once it is gone.
// It may be called any number of times.
func (c *Cloud) Terminate(ctx context.Context, id string) (err error) {
	defer c.metrics.measure("Delete", time.Now(), &err)
	instance, err := c.changeable(ctx, id)
	switch {
	case err != nil:
		return err
	case instance.terminated():
		c.lastTermination.Store(new(c.clock.Now()))
		return failure(NotFound, reasonInstanceNotFound, "instance %s is terminated", id)
	case instance.Gone():
		return nil
	}
	if _, err = c.terminates.Do(ctx, "", id); err != nil {
		c.metrics.terminateFailures.WithLabelValues(instance.Zone, ReasonOf(err)).Inc()
	}
	return err
}

// terminateBatch goes one by one after a refusal, because one protected instance fails the whole call.
func (c *Cloud) terminateBatch(ctx context.Context, ids []string) []batch.Result[struct{}] {
	results := make([]batch.Result[struct{}], len(ids))
	_, err := c.ec2.TerminateInstances(ctx, &ec2.TerminateInstancesInput{InstanceIds: slices.Compact(slices.Sorted(slices.Values(ids)))})
	particular := KindOf(err) == Configuration || hasCode(err, "OperationNotPermitted", "IncorrectInstanceState")
	for i := range ids {
		switch {
		case particular && len(ids) > 1:
			results[i] = c.terminateBatch(ctx, ids[i:i+1])[0]
		case hasCode(err, "InvalidInstanceID.NotFound"):
			// It was listed a moment ago, so only the next reading can tell.
			results[i].Err = &Error{Kind: Transient, Reason: "InstanceNotVisible", Err: called("ec2:TerminateInstances", err)}
		default:
			results[i].Err = called("ec2:TerminateInstances", err)
		}
	}
	return results
}

// describeBatch gives nil for an instance that EC2 does not list.
func (c *Cloud) describeBatch(ctx context.Context, ids []string) []batch.Result[*Instance] {
	found := map[string]*Instance{}
	err := c.describe(ctx, func(instance *Instance) { found[instance.ID] = instance }, discover.Filter("instance-id", ids...))
	results := make([]batch.Result[*Instance], len(ids))
	for i, id := range ids {
		if results[i].Value = found[id]; results[i].Value == nil {
			results[i].Err = err
		}
	}
	return results
}

func (c *Cloud) describe(ctx context.Context, visit func(*Instance), filters ...ec2types.Filter) error {
	// Small pages bound the memory that the SDK's records take.
	input := &ec2.DescribeInstancesInput{Filters: filters, MaxResults: new(int32(250))}
	err := discover.Pages(ctx, ec2.NewDescribeInstancesPaginator(c.ec2, input), func(page *ec2.DescribeInstancesOutput) {
		for _, reservation := range page.Reservations {
			for i := range reservation.Instances {
				instance := c.instanceFrom(&reservation.Instances[i])
				if instance.Gone() {
					c.fresh.Delete(instance.ID)
				}
				visit(instance)
			}
		}
	})
	return called("ec2:DescribeInstances", err)
}

func (c *Cloud) instanceFrom(from *ec2types.Instance) *Instance {
	placement, reason := value(from.Placement), value(from.StateReason)
	instance := &Instance{
		ID:               value(from.InstanceId),
		Type:             string(from.InstanceType),
		Zone:             value(placement.AvailabilityZone),
		CapacityType:     v1.CapacityTypeOnDemand,
		ImageID:          value(from.ImageId),
		State:            string(value(from.State).Name),
		StateReason:      value(reason.Message),
		LaunchTime:       value(from.LaunchTime),
		SubnetID:         value(from.SubnetId),
		PlacementGroupID: value(placement.GroupId),
		Partition:        int(value(placement.PartitionNumber)),
		Tenancy:          string(placement.Tenancy),
		Tags:             tagMap(from.Tags),
		zoneID:           value(placement.AvailabilityZoneId),
		stateCode:        value(reason.Code),
		rootDevice:       value(from.RootDeviceName),
		volumes:          map[string]string{},
	}
	// An instance that took any open reservation is on-demand to us. As reserved, it would count as
	// drifted whenever its class does not select that reservation.
	byChance := value(from.CapacityReservationSpecification).CapacityReservationPreference == ec2types.CapacityReservationPreferenceOpen
	if from.InstanceLifecycle == ec2types.InstanceLifecycleTypeSpot {
		instance.CapacityType = v1.CapacityTypeSpot
	} else if id := value(from.CapacityReservationId); id != "" && c.options.ReservedCapacity && !byChance {
		instance.CapacityType, instance.ReservationID = v1.CapacityTypeReserved, id
	}
	for _, group := range from.SecurityGroups {
		instance.SecurityGroupIDs = append(instance.SecurityGroupIDs, value(group.GroupId))
	}
	for _, mapping := range from.BlockDeviceMappings {
		if id := value(value(mapping.Ebs).VolumeId); id != "" {
			instance.volumes[value(mapping.DeviceName)] = id
		}
	}
	for _, nic := range from.NetworkInterfaces {
		if at := nic.Attachment; at != nil && value(at.DeviceIndex) == 0 && value(at.NetworkCardIndex) == 0 {
			instance.firstInterface = value(nic.NetworkInterfaceId)
		}
	}
	return instance
}

// DriftFacts returns what is compared with the class of the instance's claim.
func (i *Instance) DriftFacts(claim *v1.NodeClaim) *drift.Instance {
	facts := &drift.Instance{SubnetID: i.SubnetID, SecurityGroupIDs: i.SecurityGroupIDs}
	// An open reservation may take in an instance that never asked for it.
	if claim.Labels[v1.LabelCapacityType] == v1.CapacityTypeReserved {
		facts.ReservationID = i.ReservationID
	}
	return facts
}
