package provider

import (
	"context"

	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"joiner.dev/joiner/provider/infra"
	"joiner.dev/joiner/provider/install"
)

// liveRoleID returns the unique id of the controller's role, or "" if there is none. Where the role may not be read,
// it returns the id that was last seen.
func liveRoleID(ctx context.Context, cluster *install.Cluster, config controllerConfig, last string) string {
	var id string
	var err error
	arn := config.RoleARN
	if arn == "" && config.Identity == infra.PodIdentity {
		arn, err = cluster.AWS().PodIdentityRole(ctx, cluster.Name, config.Namespace, config.ServiceAccount)
	}
	if arn != "" {
		id, err = cluster.AWS().RoleID(ctx, arn)
	}
	if err != nil {
		return last
	}
	return id
}

// planRoleID comes last, and leaves the id unknown in every plan that changes something: the same apply may re-create
// the role. Terraform plans again once role_arn is known, and would skip the update if nothing differed then.
func planRoleID(ctx context.Context, config controllerConfig, cluster *install.Cluster, req resource.ModifyPlanRequest, resp *resource.ModifyPlanResponse) {
	prior := stringAttribute(req.State.Raw, "role_id")
	setAttributes(ctx, &resp.Plan, map[string]any{"role_id": textOrNull(prior)}, &resp.Diagnostics)
	if !resp.Plan.Raw.Equal(req.State.Raw) || cluster != nil && liveRoleID(ctx, cluster, config, prior) != prior {
		setAttributes(ctx, &resp.Plan, map[string]any{"role_id": types.StringUnknown()}, &resp.Diagnostics)
	}
}
