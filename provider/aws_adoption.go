package provider

import (
	"context"
	"fmt"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"joiner.dev/joiner/internal/api/awsv1"
	"joiner.dev/joiner/provider/infra"
	"joiner.dev/joiner/provider/install"
)

// key names the resource for noteInState.
func (r *awsResource[M, P]) key(model P) (cluster, object string) {
	return model.Base().ClusterName.ValueString(), r.typeName + "/" + model.Base().Name.ValueString()
}

// checkAdoption refuses to create what another state's installation uses. Terraform plans a creation once more just
// before it applies it, so this runs then too, with every value known and nothing written.
func (r *awsResource[M, P]) checkAdoption(ctx context.Context, clients *infra.Clients, plan P, diags *diag.Diagnostics) {
	base := plan.Base()
	if !known(ctx, base.ClusterName, base.Name) || r.provider.inState(r.key(plan)) {
		return
	}
	switch used, err := r.usedElsewhere(ctx, clients, plan.Wanted(new(M))); {
	case err != nil:
		addError(diags, "Cannot plan the "+r.noun, err)
	case used:
		refuseAdoption(fmt.Sprintf("The %s %s", r.noun, base.Name.ValueString()), base.ClusterName.ValueString(), diags)
	}
}

// usedElsewhere is false for what an interrupted apply has left: either the installation is not finished, or it does
// not use the object yet, since Terraform saves a resource before it changes those that depend on it.
func (r *awsResource[M, P]) usedElsewhere(ctx context.Context, clients *infra.Clients, wanted infra.Resource) (bool, error) {
	status, err := clients.Refresh(ctx, wanted, false)
	if err != nil || !status.Exists {
		return false, err
	}
	// The roles and the queue can be managed from where the API server is out of reach. Create then warns.
	cluster, _ := r.provider.cluster(ctx, wanted.Base().Cluster)
	if cluster == nil {
		return false, nil
	}
	if managed, err := cluster.Managed(ctx); !managed {
		return false, err
	}
	return r.usedBy(ctx, cluster, wanted)
}

// warnIfUnchecked is for a creation that found its objects there.
func (r *awsResource[M, P]) warnIfUnchecked(ctx context.Context, plan P, diags *diag.Diagnostics) {
	name := plan.Base().ClusterName.ValueString()
	if _, err := r.provider.cluster(ctx, name); err != nil {
		diags.AddWarning("Resumed an existing "+r.noun, fmt.Sprintf("%s, or a part of it, was already there, tagged as Joiner's for the cluster %s, "+
			"as it is after an interrupted apply. This resource manages it from now on. If another Terraform state does too, remove it from one of them. "+
			"That could not be checked: %v.", plan.Base().Name.ValueString(), name, err))
	}
}

func controllerUsesRole(ctx context.Context, cluster *install.Cluster, role infra.Resource) (bool, error) {
	controller, err := installedController(ctx, cluster)
	if controller == nil || !strings.EqualFold(infra.NameInARN(controller.RoleARN), role.Base().Name) {
		return false, err
	}
	// A newer role of the same name is what an interrupted replacement leaves.
	id, err := cluster.AWS().RoleID(ctx, controller.RoleARN)
	return controller.RoleID == "" || controller.RoleID == id, err
}

func controllerUsesQueue(ctx context.Context, cluster *install.Cluster, queue infra.Resource) (bool, error) {
	controller, err := installedController(ctx, cluster)
	return controller != nil && controller.InterruptionQueue == queue.Base().Name, err
}

func nodesUseRole(ctx context.Context, cluster *install.Cluster, role infra.Resource) (bool, error) {
	classes, err := cluster.Dynamic.Resource(awsv1.GroupVersion.WithResource("ec2nodeclasses")).List(ctx, metav1.ListOptions{})
	if err != nil {
		return false, fmt.Errorf("listing the node classes: %w", err)
	}
	identities := make([]infra.NodeIdentity, len(classes.Items))
	for i, class := range classes.Items {
		identities[i].Role, _, _ = unstructured.NestedString(class.Object, "spec", "role")
		identities[i].InstanceProfile, _, _ = unstructured.NestedString(class.Object, "spec", "instanceProfile")
	}
	return cluster.AWS().NodeRoleInUse(ctx, role.(*infra.NodeRole), identities)
}
