package provider

import (
	"context"
	"fmt"
	"reflect"
	"time"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-go/tftypes"

	"joiner.dev/joiner/provider/install"
)

// controllerNote names the controller in what the resources of one run note for each other.
const controllerNote = "controller"

// checkAdoption decides whether a creation may go on over the controller that is running. Arguments that are not known
// yet leave the decision to the apply.
func (r *controllerResource) checkAdoption(ctx context.Context, cluster *install.Cluster, running, planned controllerConfig, config tftypes.Value, diags *diag.Diagnostics) {
	// The same configuration is what an apply leaves that is killed after its last write, and what create_before_destroy finds.
	if mayAdopt(config) || r.provider.inState(cluster.Name, controllerNote) || !config.IsFullyKnown() || sameArguments(running, planned) {
		return
	}
	what := fmt.Sprintf("The controller of release %s in namespace %s", running.ResolvedVersion, running.Namespace)
	switch managed, err := cluster.Managed(ctx); {
	case err != nil:
		addError(diags, "Cannot tell whether another Terraform state manages the controller", err)
	case managed:
		refuseAdoption(what, cluster.Name, diags)
	case running.observes():
		diags.AddWarning("An observer is already installed in cluster "+cluster.Name,
			what+" is updated in place. If another Terraform state has it, remove it from that state.")
	}
}

// sameArguments ignores what the provider fills in.
func sameArguments(a, b controllerConfig) bool {
	for _, config := range []*controllerConfig{&a, &b} {
		config.ResolvedVersion, config.RoleID, config.Inherited, config.attributes, config.record = "", "", nil, "", ""
	}
	return reflect.DeepEqual(a, b)
}

// own follows every Create that leaves a state, even one that ran out of time.
func (r *controllerResource) own(ctx context.Context, cluster *install.Cluster, private privateState, diags *diag.Diagnostics) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Minute)
	defer cancel()
	if installed, err := cluster.Installed(ctx); err != nil {
		addError(diags, "Cannot record which resource manages the controller", err)
	} else if installed.Deployment != nil {
		r.provider.takeOwnership(ctx, cluster, installed.Deployment, private, diags)
	}
}

// leftToSuccessor is true when a Delete must not remove the controller, because another resource has it or is about to.
func (r *controllerResource) leftToSuccessor(ctx context.Context, cluster *install.Cluster, req resource.DeleteRequest, diags *diag.Diagnostics) (bool, error) {
	// The successor may have moved the controller to another namespace.
	installed, err := cluster.Installed(ctx)
	switch {
	case err != nil:
		return false, err
	case !hasSuccessor(ctx, req):
		return r.provider.superseded(ctx, cluster.Name, installed.Deployment, req.Private, diags), nil
	case installed.Deployment != nil && r.provider.noted(factTakenOver, cluster.Name, install.Title(installed.Deployment)):
		return true, nil
	}
	return true, cluster.SetManaged(ctx, false)
}
