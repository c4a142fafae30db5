package ec2

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"

	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/ec2/internal/batch"
	"joiner.dev/joiner/internal/ec2/internal/discover"
	"joiner.dev/joiner/internal/ec2/internal/memo"
)

const (
	// freshFor is how long an instance that we launched may be missing from EC2's lists.
	freshFor = 5 * time.Minute
	// settleTime is how long we wait for instances that may or may not have been launched to show.
	settleTime = time.Minute
	// ownedFor outlasts the hour for which EC2 lists a terminated instance.
	ownedFor = 2 * time.Hour
	// mostFilterValues is EC2's limit for one filter.
	mostFilterValues = 200
)

type instanceAPI interface {
	ec2.DescribeInstancesAPIClient
	TerminateInstances(context.Context, *ec2.TerminateInstancesInput, ...func(*ec2.Options)) (*ec2.TerminateInstancesOutput, error)
}

// Instances reads and terminates the cluster's instances, allowing for EC2's eventual consistency.
type Instances struct {
	environment
	api              instanceAPI
	metrics          *metrics
	zonalShift       *ZonalShift
	reservedCapacity bool

	describes  batch.Batcher[string, *Instance]
	terminates batch.Batcher[string, struct{}]
	// fresh holds instances that EC2 may not list yet, by id.
	fresh *memo.Map[*Instance]
	// owned holds the ids that were seen with our tags, because a terminated instance soon loses them.
	owned *memo.Map[bool]
	// leadingSince is when the previous leader last could have launched something.
	leadingSince    atomic.Pointer[time.Time]
	lastTermination atomic.Pointer[time.Time]
}

func newInstances(env environment, api instanceAPI, metrics *metrics, zonalShift *ZonalShift, reservedCapacity bool) *Instances {
	in := &Instances{environment: env, api: api, metrics: metrics, zonalShift: zonalShift, reservedCapacity: reservedCapacity, fresh: memo.New[*Instance](env.clock, freshFor)}
	in.owned = memo.New[bool](env.clock, ownedFor)
	in.describes = batch.Batcher[string, *Instance]{Idle: 100 * time.Millisecond, Longest: time.Second, Most: mostFilterValues, Run: in.describeBatch, Observe: metrics.batch("describe_instances")}
	in.terminates = batch.Batcher[string, struct{}]{Idle: 100 * time.Millisecond, Longest: time.Second, Most: 500, Run: in.terminateBatch, Observe: metrics.batch("terminate_instances")}
	return in
}

// expect records an instance that was just launched, which EC2 may not list yet.
func (in *Instances) expect(instance *Instance) {
	in.fresh.Set(instance.ID, instance)
	in.owned.Set(instance.ID, true)
}

// wasOwned reports whether the instance had our tags when it was last seen before its end.
func (in *Instances) wasOwned(id string) bool {
	owned, _ := in.owned.Get(id)
	return owned
}

// Get returns an instance in any state. An instance that EC2 does not list is NotFound, unless it may
// just be too new; the error is then Transient.
func (in *Instances) Get(ctx context.Context, id string) (instance *Instance, err error) {
	defer in.metrics.measure("Get", time.Now(), &err)
	if instance, err = in.describes.Do(ctx, "", id); err != nil || instance != nil {
		return instance, err
	}
	if _, fresh := in.fresh.Get(id); fresh || in.clock.Since(in.Lead()) < settleTime {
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
func (in *Instances) Lead() time.Time {
	in.leadingSince.CompareAndSwap(nil, new(in.clock.Now()))
	return *in.leadingSince.Load()
}

// List returns the cluster's instances that are not terminated, with those too new for EC2 to list.
func (in *Instances) List(ctx context.Context) (instances []*Instance, err error) {
	defer in.metrics.measure("List", time.Now(), &err)
	unlisted := in.fresh.All()
	err = in.describe(ctx, func(instance *Instance) {
		delete(unlisted, instance.ID)
		if in.owns(instance) && !instance.terminated() {
			instances = append(instances, instance)
		}
	}, discover.Filter("tag:"+TagCluster, in.clusterName), discover.Filter("tag-key", v1.LabelNodePool))
	if err != nil {
		return nil, err
	}
	for _, instance := range unlisted {
		instances = append(instances, instance)
	}
	return instances, nil
}

// getForChange reads an instance that is about to be changed, and refuses one that must be left alone.
func (in *Instances) getForChange(ctx context.Context, id string) (*Instance, error) {
	instance, err := in.Get(ctx, id)
	switch {
	case err != nil || instance.Gone():
		return instance, err
	case !in.owns(instance):
		return nil, failure(Configuration, "InstanceNotOwned", "instance %s lacks the tags of cluster %s's nodes (%s, %s and %s), so it is left alone",
			id, in.clusterName, TagCluster, v1.LabelNodePool, v1.LabelNodeClass)
	case in.zonalShift.isAwayFrom(instance):
		return nil, failure(Transient, "ZonalShiftActive", "instance %s is left alone while the cluster is shifted away from %s", id, instance.Zone)
	}
	return instance, nil
}

// Terminate returns nil while the instance is on its way out, and a NotFound error once it is gone.
// It may be called any number of times.
func (in *Instances) Terminate(ctx context.Context, id string) (err error) {
	defer in.metrics.measure("Delete", time.Now(), &err)
	instance, err := in.getForChange(ctx, id)
	switch {
	case err != nil:
		return err
	case instance.terminated():
		in.lastTermination.Store(new(in.clock.Now()))
		return failure(NotFound, reasonInstanceNotFound, "instance %s is terminated", id)
	case instance.Gone():
		return nil
	}
	if _, err = in.terminates.Do(ctx, "", id); err != nil {
		in.metrics.terminateFailures.WithLabelValues(instance.Zone, ReasonOf(err)).Inc()
	}
	return err
}

// LastTermination returns when an instance was last seen to finish terminating, or the zero time.
func (in *Instances) LastTermination() time.Time { return value(in.lastTermination.Load()) }

// terminateBatch goes one by one after a refusal, because one protected instance fails the whole call.
func (in *Instances) terminateBatch(ctx context.Context, ids []string) []batch.Result[struct{}] {
	results := make([]batch.Result[struct{}], len(ids))
	_, err := in.api.TerminateInstances(ctx, &ec2.TerminateInstancesInput{InstanceIds: slices.Compact(slices.Sorted(slices.Values(ids)))})
	particular := KindOf(err) == Configuration || hasCode(err, "OperationNotPermitted", "IncorrectInstanceState")
	for i := range ids {
		switch {
		case particular && len(ids) > 1:
			results[i] = in.terminateBatch(ctx, ids[i:i+1])[0]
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
func (in *Instances) describeBatch(ctx context.Context, ids []string) []batch.Result[*Instance] {
	found := map[string]*Instance{}
	err := in.describe(ctx, func(instance *Instance) { found[instance.ID] = instance }, discover.Filter("instance-id", ids...))
	results := make([]batch.Result[*Instance], len(ids))
	for i, id := range ids {
		results[i].Value = found[id]
		if results[i].Value == nil {
			results[i].Err = err
		}
	}
	return results
}

func (in *Instances) describe(ctx context.Context, visit func(*Instance), filters ...ec2types.Filter) error {
	// Small pages bound the memory that the SDK's records take.
	input := &ec2.DescribeInstancesInput{Filters: filters, MaxResults: new(int32(250))}
	err := discover.Pages(ctx, ec2.NewDescribeInstancesPaginator(in.api, input), func(page *ec2.DescribeInstancesOutput) {
		for _, reservation := range page.Reservations {
			for i := range reservation.Instances {
				instance := instanceFrom(&reservation.Instances[i], in.reservedCapacity)
				if instance.Gone() {
					in.fresh.Delete(instance.ID)
				}
				if in.owns(instance) {
					in.owned.Set(instance.ID, true)
				} else if !instance.Gone() {
					in.owned.Delete(instance.ID)
				}
				visit(instance)
			}
		}
	})
	return called("ec2:DescribeInstances", err)
}
