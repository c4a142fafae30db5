package provider

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-go/tftypes"

	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/phrase"
	"joiner.dev/joiner/provider/install"
	"joiner.dev/joiner/provider/preview"
)

// protectedKey is true while deletion_protection has been applied but is not on the object. The refresh then shows the
// attribute as unset, so that the plan puts it there, and until that is applied the protection must still hold.
const protectedKey = "protected"

func protectedInState(ctx context.Context, state tftypes.Value, private privateState) bool {
	return isTrue(state, deletionProtection) || getPrivate[bool](ctx, private, protectedKey)
}

// workloadCount reads what each pool runs.
type workloadCount func() (map[string]preview.Workload, error)

// plannedWorkloads shares the plan's reading of the cluster.
func (d *providerData) plannedWorkloads(ctx context.Context, name string) workloadCount {
	return func() (map[string]preview.Workload, error) {
		cluster, err := d.previewCluster(ctx, name)
		if err != nil {
			return nil, err
		}
		return cluster.Workloads(), nil
	}
}

// liveWorkloads reads the cluster as it is now, since a plan may be old.
func liveWorkloads(ctx context.Context, cluster *install.Cluster) workloadCount {
	return func() (map[string]preview.Workload, error) {
		live, err := surveyOf(ctx, cluster)
		if err != nil {
			return nil, err
		}
		return preview.Cluster{Survey: live}.Workloads(), nil
	}
}

func protectedNames(pools []*install.Object) []string {
	return namesOf(slices.DeleteFunc(slices.Clone(pools), func(pool *install.Object) bool { return !v1.HasDeletionProtection(pool) }))
}

func namesOf(objects []*install.Object) []string {
	var names []string
	for _, object := range objects {
		names = append(names, object.GetName())
	}
	return names
}

// refuseProtected stops an action, such as "Removing NodePool web", if any of the protected pools runs workloads or that cannot be told.
func refuseProtected(action string, pools []string, count workloadCount, diags *diag.Diagnostics) (refused bool) {
	if len(pools) == 0 {
		return false
	}
	workloads, err := count()
	if errors.Is(err, install.ErrNoCluster) {
		return false
	}
	for _, name := range pools {
		detail := fmt.Sprintf("It runs %s on %s.", phrase.Counted(workloads[name].Pods, "pod"), phrase.Counted(workloads[name].Nodes, "node"))
		if err != nil {
			detail = "Its workloads could not be counted. " + explained(err)
		} else if workloads[name].Pods == 0 {
			continue
		}
		refused = true
		diags.AddError("NodePool "+name+" has deletion_protection", fmt.Sprintf("%s is refused. %s\n\nTo go ahead, first apply deletion_protection = false "+
			"where the pool is configured, or remove its annotation %s if Terraform does not manage it.", action, detail, v1.AnnotationDeletionProtection))
	}
	return refused
}
