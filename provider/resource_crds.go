package provider

import (
	"cmp"
	"context"
	"fmt"

	"github.com/hashicorp/terraform-plugin-framework-validators/stringvalidator"
	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/tfsdk"
	"github.com/hashicorp/terraform-plugin-framework/types"
	"github.com/hashicorp/terraform-plugin-go/tftypes"

	"joiner.dev/joiner/internal/compat"
	"joiner.dev/joiner/provider/install"
)

var (
	_ resource.ResourceWithModifyPlan  = (*crdsResource)(nil)
	_ resource.ResourceWithImportState = (*crdsResource)(nil)
)

// installation is what joiner_crds stands for, in messages and in the notes of a run.
const installation = "The installation"

type crdsResource struct{ configured }

func (*crdsResource) Metadata(_ context.Context, req resource.MetadataRequest, resp *resource.MetadataResponse) {
	resp.TypeName = req.ProviderTypeName + "_crds"
}

func (*crdsResource) Schema(ctx context.Context, _ resource.SchemaRequest, resp *resource.SchemaResponse) {
	resp.Schema = schema.Schema{
		MarkdownDescription: "The CustomResourceDefinitions of pools, claims, classes, overlays and buffers. They are upgraded with the provider, and never downgraded.\n\n" +
			"~> **Destroying this resource drains and terminates every node that Joiner launched**, and deletes all pools and classes, " +
			"those made with kubectl too. It refuses while a pool that this state does not manage runs workloads. Replacing it within a cluster removes nothing.",
		Attributes: map[string]schema.Attribute{
			"id":           importIDAttribute("<cluster_name>"),
			"cluster_name": clusterNameAttribute(),
			adopt:          adoptAttribute(),
			"drain_timeout": drainTimeoutAttribute("How long a destroy waits while no pod leaves, before it terminates the remaining nodes. " +
				"That **kills the pods on them, even those that `do-not-disrupt` or a PodDisruptionBudget protects**. Default: `5m`, or half of the delete timeout if that is less."),
			forceDestroy: schema.BoolAttribute{
				Optional: true,
				MarkdownDescription: "Whether a destroy may terminate the nodes, and so kill the pods, of pools that this state does not manage, such as those made with kubectl. " +
					"It does not override `deletion_protection`. Apply it before the destroy. Default: `false`.",
			},
			"takeover": schema.BoolAttribute{
				Optional: true,
				MarkdownDescription: "Adopt an installation of Karpenter 0.33 or later. This resource checks that nothing stands in the way, and `joiner_controller`, " +
					"which needs `takeover` too, stops Karpenter and moves its CRDs once Joiner works. Without it, the plan fails if Karpenter is installed. See the guide to migrating.",
			},
			"controller_role_arn": textOption("With `takeover`, the role of Joiner's controller. Karpenter is not stopped unless that role may pass the node roles of the existing classes.",
				roleARN(), stringvalidator.AlsoRequires(path.MatchRoot("takeover"))),
			"version": schema.StringAttribute{
				Computed:            true,
				MarkdownDescription: "The release that the CRDs are from. Pass it to the controller's `crds_version`.",
			},
			"names":    schema.ListAttribute{Computed: true, ElementType: types.StringType, MarkdownDescription: "The names of the CRDs."},
			"drift":    clusterDriftAttribute(),
			"timeouts": clusterTimeoutsAttribute(ctx),
		},
	}
}

func (r *crdsResource) ModifyPlan(ctx context.Context, req resource.ModifyPlanRequest, resp *resource.ModifyPlanResponse) {
	ctx, cancel := context.WithTimeout(ctx, timeAllowed(req.State.Raw, "read"))
	defer cancel()
	noteSuccessor(ctx, req, resp)
	before, name := stringAttribute(req.State.Raw, "cluster_name"), stringAttribute(req.Plan.Raw, "cluster_name")
	if before != "" {
		r.provider.noteInState(before, installation)
	}
	if before != "" && before != name {
		r.planRemoval(ctx, req, &resp.Diagnostics)
	}
	if req.Plan.Raw.IsNull() || before != "" && before != name {
		return
	}

	planned := map[string]any{"drift": []string{}, "names": install.CRDNames()}
	if before != "" {
		installed, _ := compat.ParseVersion(stringAttribute(req.State.Raw, "version"))
		planned["version"] = crdsAfterApply(installed).String()
	} else if cluster := r.provider.clusterAtPlan(ctx, name, &resp.Diagnostics); cluster != nil {
		// A cluster that cannot be read now is checked at apply.
		if managed, _ := cluster.Managed(ctx); managed && !mayAdopt(req.Plan.Raw) && !r.provider.inState(name, installation) {
			refuseAdoption(installation, name, &resp.Diagnostics)
		}
		if state, err := cluster.ReadCRDs(ctx); err == nil {
			planned["version"] = crdsAfterApply(state.Release).String()
			if !mayTakeOver(req.Plan.Raw) {
				refuseKarpenter(ctx, cluster, state.Foreign, true, &resp.Diagnostics)
			}
		}
	}
	setAttributes(ctx, &resp.Plan, planned, &resp.Diagnostics)
	if mayTakeOver(req.Plan.Raw) && !resp.Plan.Raw.Equal(req.State.Raw) {
		r.provider.planTakeover(ctx, req.Plan.Raw, &resp.Diagnostics)
	}
}

func crdsAfterApply(installed *compat.Version) *compat.Version {
	if installed != nil && installed.GreaterThan(compat.Current()) {
		return installed
	}
	return compat.Current()
}

func (r *crdsResource) Create(ctx context.Context, req resource.CreateRequest, resp *resource.CreateResponse) {
	ctx, cancel := context.WithTimeout(ctx, timeAllowed(req.Plan.Raw, "create"))
	defer cancel()
	name, diags := stringAttribute(req.Plan.Raw, "cluster_name"), &resp.Diagnostics
	var managed, existing bool
	cluster, err := r.provider.clusterWhenReady(ctx, name)
	if err == nil {
		managed, err = cluster.Managed(ctx)
	}
	if err == nil {
		existing, err = cluster.HasInstallation(ctx)
	}
	if err != nil {
		addError(diags, "Cannot connect to cluster "+name, err)
		return
	}
	if managed && !mayAdopt(req.Plan.Raw) {
		refuseAdoption(installation, name, diags)
		return
	}
	release, wrote := installCRDs(ctx, cluster, req.Plan.Raw, true, diags)
	if !diags.HasError() && existing {
		r.provider.takeOwnership(ctx, cluster, install.InstallationMarker(), resp.Private, diags)
	} else if !diags.HasError() {
		if err := cluster.SetManaged(ctx, false); err != nil {
			addError(diags, "Cannot install the CRDs", err)
		}
	}
	// A creation that fails halfway is saved, so that a destroy removes what it wrote, unless that would take nodes which
	// this state never ran.
	if !diags.HasError() || wrote && !existing && !mayTakeOver(req.Plan.Raw) {
		saveCRDs(ctx, req.Plan.Raw, release, &resp.State, diags)
	}
}

func (r *crdsResource) Update(ctx context.Context, req resource.UpdateRequest, resp *resource.UpdateResponse) {
	ctx, cancel := context.WithTimeout(ctx, timeAllowed(req.Plan.Raw, "update"))
	defer cancel()
	name := stringAttribute(req.Plan.Raw, "cluster_name")
	cluster, err := r.provider.clusterWhenReady(ctx, name)
	if err != nil {
		addError(&resp.Diagnostics, "Cannot connect to cluster "+name, err)
		return
	}
	if release, _ := installCRDs(ctx, cluster, req.Plan.Raw, false, &resp.Diagnostics); !resp.Diagnostics.HasError() {
		saveCRDs(ctx, req.Plan.Raw, release, &resp.State, &resp.Diagnostics)
	}
}

// installCRDs returns the release that the CRDs had, which may be nil, and whether it came to write them.
func installCRDs(ctx context.Context, cluster *install.Cluster, plan tftypes.Value, creating bool, diags *diag.Diagnostics) (had *compat.Version, wrote bool) {
	// In a takeover joiner_controller moves the CRDs, once Joiner has shown that it works.
	if mayTakeOver(plan) && takeOver(ctx, cluster, plan, diags) || diags.HasError() {
		return nil, false
	}
	found, err := cluster.ReadCRDs(ctx)
	if err != nil {
		addError(diags, "Cannot read the CRDs", err)
		return nil, false
	}
	// CRDs that are in the state are ours even if an outside edit removed our mark.
	if !creating {
		found.Foreign = nil
	}
	if len(found.Drift) > 0 || creating {
		if refuseKarpenter(ctx, cluster, found.Foreign, true, diags); diags.HasError() {
			return nil, false
		}
	}
	if err = cluster.InstallCRDs(ctx); err != nil {
		addError(diags, "Cannot install the CRDs", err)
	}
	return found.Release, true
}

func saveCRDs(ctx context.Context, plan tftypes.Value, had *compat.Version, state *tfsdk.State, diags *diag.Diagnostics) {
	state.Raw = plan
	release := cmp.Or(stringAttribute(plan, "version"), crdsAfterApply(had).String())
	setAttributes(ctx, state, map[string]any{"id": stringAttribute(plan, "cluster_name"), "version": release, "names": install.CRDNames(), "drift": []string{}}, diags)
}

func (r *crdsResource) Read(ctx context.Context, req resource.ReadRequest, resp *resource.ReadResponse) {
	ctx, cancel := context.WithTimeout(ctx, timeAllowed(req.State.Raw, "read"))
	defer cancel()
	name := stringAttribute(req.State.Raw, "cluster_name")
	r.provider.noteInState(name, installation)
	cluster, gone := r.provider.clusterToRefresh(ctx, name, &resp.Diagnostics)
	if gone {
		// Instances outlive their cluster. The resource stays in the state so that its Delete can terminate them.
		setAttributes(ctx, &resp.State, map[string]any{"drift": []string{fmt.Sprintf("cluster %s does not exist", name)}}, &resp.Diagnostics)
	}
	if cluster == nil {
		return
	}
	state, err := cluster.ReadCRDs(ctx)
	if err == nil && mayTakeOver(req.State.Raw) {
		var running []string
		running, err = cluster.OtherControllers(ctx)
		for _, controller := range running {
			state.Drift = append(state.Drift, controller+" is not stopped")
		}
	}
	if err != nil {
		addError(&resp.Diagnostics, "Cannot read the CRDs", err)
		return
	}
	r.provider.warnOfRetirements(ctx, cluster, &resp.Diagnostics)
	values := map[string]any{"drift": state.Drift, "names": install.CRDNames()}
	if state.Release != nil {
		values["version"] = state.Release.String()
	}
	setAttributes(ctx, &resp.State, values, &resp.Diagnostics)
}

func (r *crdsResource) ImportState(ctx context.Context, req resource.ImportStateRequest, resp *resource.ImportStateResponse) {
	var state install.CRDState
	var marker *install.Object
	cluster, err := r.provider.cluster(ctx, req.ID)
	if err == nil {
		state, err = cluster.ReadCRDs(ctx)
	}
	if err == nil {
		marker, err = cluster.Get(ctx, install.InstallationMarker())
	}
	switch {
	case err != nil:
		addError(&resp.Diagnostics, "Cannot import the CRDs of cluster "+req.ID, err)
	case len(state.Foreign) > 0:
		refuseKarpenter(ctx, cluster, state.Foreign, true, &resp.Diagnostics)
	case state.Release == nil:
		resp.Diagnostics.AddError("Nothing to import", fmt.Sprintf("Cluster %q has none of Joiner's CRDs.", req.ID))
	default:
		setAttributes(ctx, &resp.State, map[string]any{"id": req.ID, "cluster_name": req.ID}, &resp.Diagnostics)
		if marker != nil {
			shareOwnership(ctx, marker, resp.Private, &resp.Diagnostics)
		}
	}
}
