package provider

import (
	"context"
	"time"

	"github.com/hashicorp/terraform-plugin-go/tftypes"
	"k8s.io/apimachinery/pkg/util/wait"
)

// Terraform starts the provider afresh for each walk of its graph, and shows it one resource at a time. What the resources
// of one walk need to know of each other they note here. An ordinary plan comes to a resource after those that it depends
// on, and a destroy plan before them.

// runNote is a fact about one of a cluster's objects.
type runNote struct {
	fact   fact
	object string
}

type fact int

const (
	// factInState and factTakenOver are about a resource's object.
	factInState fact = iota
	factTakenOver
	// factPlanned is about a class that stays or is made. It is also noted for no name, and for "*" if the name is unknown.
	factPlanned
	// factRemoved is about a pool, a class or the installation.
	factRemoved
	// factCurrentRelease says that the controller is not planned to be older than the provider.
	factCurrentRelease
	// factDrifts is about a claim that a planned change makes drift, and factHasDrift about its pool.
	factDrifts
	factHasDrift
	// The rest are about the whole walk. factWaited says that it has had its time to show itself an ordinary plan.
	factOrdinaryPlan
	factWaited
	factApplying
)

// siblingPatience is how long a resource waits for the note of another that Terraform may be planning at the same moment.
const siblingPatience = 3 * time.Second

func (d *providerData) note(f fact, cluster, object string) {
	if d != nil {
		d.previews.of(cluster).notes.Store(runNote{f, object}, true)
	}
}

func (d *providerData) noted(f fact, cluster, object string) (noted bool) {
	if d != nil {
		_, noted = d.previews.of(cluster).notes.Load(runNote{f, object})
	}
	return noted
}

// soon reports whether a condition holds now or within siblingPatience.
func soon(ctx context.Context, condition func() bool) bool {
	return wait.PollUntilContextTimeout(ctx, 50*time.Millisecond, siblingPatience, true, func(context.Context) (bool, error) { return condition(), nil }) == nil
}

// onlyDestroys tells the plan of "terraform destroy", which neither refreshes nor keeps anything, from an ordinary one.
func (d *providerData) onlyDestroys(ctx context.Context) bool {
	ordinary := func() bool { return d.noted(factOrdinaryPlan, "", "") }
	if !d.noted(factWaited, "", "") && !soon(ctx, ordinary) {
		d.note(factWaited, "", "")
	}
	return !ordinary()
}

// limitChange is the controller's max_replaced_nodes before and after a plan.
type limitChange struct{ before, after tftypes.Value }

// noteLimit is called with the controller's prior state and plan.
func (d *providerData) noteLimit(prior, planned tftypes.Value) {
	if d != nil && !prior.IsNull() && !planned.IsNull() {
		d.previews.of(stringAttribute(prior, "cluster_name")).limit.Store(&limitChange{prior, planned})
	}
}

// removalLimit returns max_replaced_nodes for a resource that has left the configuration, where nothing can raise it any
// more. If it had the controller's limit, or like it had none, it follows the controller's.
func (d *providerData) removalLimit(prior tftypes.Value) (limit int64, limited bool) {
	limit, limited = replacementLimit(prior)
	if d == nil {
		return limit, limited
	}
	if change := d.previews.of(stringAttribute(prior, "cluster_name")).limit.Load(); change != nil {
		if shared, set := replacementLimit(change.before); set == limited && shared == limit {
			return replacementLimit(change.after)
		}
	}
	return limit, limited
}
