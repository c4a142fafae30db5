package ec2

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/google/uuid"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"

	"joiner.dev/joiner/internal/api/awsv1"
	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/ec2/internal/batch"
	"joiner.dev/joiner/internal/engine/drift"
	"joiner.dev/joiner/internal/engine/model"
	"joiner.dev/joiner/internal/instancetype"
)

// LaunchRequest asks for one claim's instance.
type LaunchRequest struct {
	Claim *v1.NodeClaim
	Class *awsv1.EC2NodeClass
	// InstanceTypes are the class's, after overlays.
	InstanceTypes []*model.InstanceType
	// Record must store value as the claim's AnnotationLaunch before it returns, and fail if the claim
	// has changed since it was read. It may be called more than once, and from another goroutine.
	Record func(ctx context.Context, value string) error
	// Claims returns all the claims of the cluster. It is called only to resume an interrupted launch.
	Claims func() []*v1.NodeClaim
}

// Launched is a claim's instance, and what the claim should say about it.
type Launched struct {
	Instance    *Instance
	Labels      map[string]string
	Annotations map[string]string
	Capacity    corev1.ResourceList
	Allocatable corev1.ResourceList
}

// Launch returns the claim's instance, launching it unless an earlier call, of this process or
// another, did. Equal requests that arrive together share one fleet. Calls for one claim must not overlap.
func (c *Cloud) Launch(ctx context.Context, request LaunchRequest) (launched *Launched, err error) {
	defer c.metrics.measure("Create", time.Now(), &err)
	// Read first, so that a rotation in mid-launch cannot credit the node with an authority that it lacks.
	trusted := c.CABundle()
	instance, err := c.launch(ctx, request)
	if err != nil && ReasonOf(err) == reasonTemplateNotFound {
		instance, err = c.launch(ctx, request)
	}
	if err != nil {
		return nil, err
	}
	launched = describeLaunch(request, instance)
	maps.Copy(launched.Annotations, drift.ClusterCAStamp(trusted))
	return launched, nil
}

func (c *Cloud) launch(ctx context.Context, request LaunchRequest) (*Instance, error) {
	if i, ok := c.intentOf(request.Claim); ok {
		_, told := c.outcomes.Get(i.token)
		result, err := c.resume(ctx, request, i)
		if err != nil {
			return nil, err
		}
		// A claim that got nothing, and has heard why, starts over under a new token.
		if instance, err := result.share(i.index, request.Claim); instance != nil || !told && ReasonOf(err) != reasonLaunchFailed {
			return instance, err
		}
	}
	o, err := c.newOrder(ctx, request)
	if err != nil {
		return nil, err
	}
	// Leaving early would let the next call for this claim overlap the batch, which has its own timeout.
	instance, err := c.fleets.Do(context.WithoutCancel(ctx), o.batchKey(), o)
	o.release(value(instance).SubnetID)
	return instance, err
}

// launchBatch records the intent on every claim, and only then calls EC2.
func (c *Cloud) launchBatch(ctx context.Context, orders []*order) []batch.Result[*Instance] {
	results := make([]batch.Result[*Instance], len(orders))
	waiting := make([]int, len(orders))
	for i := range waiting {
		waiting[i] = i
	}
	for len(waiting) > 0 {
		token, count := uuid.NewString(), len(waiting)
		var records errgroup.Group
		records.SetLimit(50)
		for place, i := range waiting {
			records.Go(func() error {
				if err := orders[i].request.Record(ctx, intent{token, place, count}.String()); err != nil {
					results[i].Err = fmt.Errorf("recording the launch on the claim: %w", err)
				}
				return results[i].Err
			})
		}
		if records.Wait() != nil {
			// The count is part of the record, so the rest need another. Nothing may use this token.
			c.outcomes.Set(token, &outcome{shortfall: errors.New("the launch was regrouped")})
			waiting = slices.DeleteFunc(waiting, func(i int) bool { return results[i].Err != nil })
			continue
		}
		for place, i := range waiting {
			c.intents.Set(string(orders[i].request.Claim.UID), intent{token, place, count})
		}
		result, err := c.outcomes.Load(token, func() (*outcome, error) { return c.send(ctx, orders[waiting[0]], token, count) })
		for place, i := range waiting {
			if results[i].Err = err; err == nil {
				results[i].Value, results[i].Err = result.share(place, orders[i].request.Claim)
			}
		}
		break
	}
	return results
}

// send calls EC2, and learns from a failure what the next try needs.
func (c *Cloud) send(ctx context.Context, o *order, token string, count int) (*outcome, error) {
	c.refused.Delete(token)
	result, err := c.createFleet(ctx, o, token, count)
	reason := ReasonOf(cmp.Or(err, value(result).shortfall))
	if reason == reasonTemplateNotFound {
		for _, name := range o.templates {
			c.templates.ready.Delete(name)
		}
	}
	if err != nil && (KindOf(err) == Configuration || reason == reasonProfileInvalid || reason == reasonTemplateNotFound) {
		c.refused.Set(token, true)
	}
	return result, err
}

func describeLaunch(request LaunchRequest, instance *Instance) *Launched {
	class := request.Class
	launched := &Launched{
		Instance: instance,
		Labels:   map[string]string{},
		Annotations: map[string]string{
			v1.AnnotationInstanceProfileName:    class.Status.InstanceProfile,
			instancetype.AnnotationNodeSettings: instancetype.NodeSettings(class),
		},
	}
	// An instance that was found again may predate an edit of the class's tags.
	applied := userTags(class)
	maps.DeleteFunc(applied, func(key, text string) bool { return instance.Tags[key] != text })
	launched.Annotations[annotationTags] = encode(applied)

	labels := launched.Labels
	if i := slices.IndexFunc(request.InstanceTypes, func(t *model.InstanceType) bool { return t.Name == instance.Type }); i >= 0 {
		t := request.InstanceTypes[i]
		maps.Copy(labels, t.Labels)
		for _, offering := range t.Offerings {
			if offering.Zone == instance.Zone && offering.ReservationID == instance.ReservationID {
				maps.Copy(labels, offering.Labels)
			}
		}
		launched.Capacity, launched.Allocatable = t.Capacity.DeepCopy(), t.Allocatable.DeepCopy()
		if !requests(request.Claim, v1.ResourceEFA) && len(class.Spec.NetworkInterfaces) == 0 {
			// The type could have had EFA interfaces, but this instance has none.
			delete(launched.Capacity, v1.ResourceEFA)
			delete(launched.Allocatable, v1.ResourceEFA)
		}
	}
	labels[corev1.LabelInstanceTypeStable], labels[corev1.LabelTopologyZone] = instance.Type, instance.Zone
	labels[v1.LabelCapacityType], labels[v1.LabelNodeClass] = instance.CapacityType, class.Name
	labels[v1.LabelInstanceTenancy] = cmp.Or(instance.Tenancy, v1.TenancyDefault)
	if instance.Partition > 0 {
		labels[v1.LabelPlacementGroupPartition] = strconv.Itoa(instance.Partition)
	}
	return launched
}
