package provider

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/planmodifier"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/stringdefault"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/stringplanmodifier"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"joiner.dev/joiner/controller/api/admission"
	"joiner.dev/joiner/internal/install"
	"joiner.dev/joiner/provider/internal/shape"
)

// kubernetesName adapts one of the API machinery's name checks.
func kubernetesName(check func(string) []string) validator.String {
	return stringCheck{"must be valid in Kubernetes", func(name string) string {
		if problems := check(name); len(problems) > 0 {
			return fmt.Sprintf("Kubernetes does not accept %q: %s.", name, strings.Join(problems, "; "))
		}
		return ""
	}}
}

func (r *objectResource) Schema(ctx context.Context, _ resource.SchemaRequest, resp *resource.SchemaResponse) {
	replace := []planmodifier.String{stringplanmodifier.RequiresReplace()}
	name := schema.StringAttribute{
		Required:            true,
		MarkdownDescription: "Name of the object. A change replaces the resource.",
		Validators:          []validator.String{kubernetesName(validation.IsDNS1123Subdomain)},
		PlanModifiers:       replace,
	}
	attributes := map[string]schema.Attribute{
		"id":           importIDAttribute(r.kind.idForm()),
		"cluster_name": clusterNameAttribute(),
		"timeouts":     clusterTimeoutsAttribute(ctx),
	}
	if r.kind.fleet != nil {
		attributes["drain_timeout"] = drainTimeoutAttribute()
		attributes[maxReplacedNodes] = maxReplacedNodesAttribute()
		// The name becomes a label of each node.
		name.Validators = append(name.Validators, kubernetesName(validation.IsValidLabelValue))
	}
	if r.kind == nodePoolKind {
		attributes[deletionProtection] = deletionProtectionAttribute()
	}
	if r.kind.namespaced {
		attributes["namespace"] = schema.StringAttribute{
			Optional: true, Computed: true, Default: stringdefault.StaticString("default"),
			MarkdownDescription: "Namespace of the object and of what it refers to. A change replaces the resource. Default: `default`.",
			Validators:          []validator.String{kubernetesName(validation.IsDNS1123Label)},
			PlanModifiers:       replace,
		}
	}
	attributes["name"] = name
	maps.Copy(attributes, r.kind.shape().Attributes())
	resp.Schema = schema.Schema{MarkdownDescription: r.kind.description, Attributes: attributes}
}

// ValidateConfig applies the API's own rules, without a cluster. Terraform calls it again once all values are known.
func (r *objectResource) ValidateConfig(_ context.Context, req resource.ValidateConfigRequest, resp *resource.ValidateConfigResponse) {
	object := r.kind.object(req.Config.Raw)
	// The name and the namespace have validators of their own.
	object.SetName("unchecked")
	if r.kind.namespaced {
		object.SetNamespace("unchecked")
	}
	for _, fault := range admission.Admit(object.Object) {
		at := r.kind.shape().Locate(req.Config.Raw, fault.Field)
		if at.Known && !strings.Contains(fault.Detail, "validation rules were not checked") {
			resp.Diagnostics.AddAttributeError(at.Path, "Invalid "+r.kind.gvk.Kind, cmp.Or(at.Path.String(), r.kind.gvk.Kind)+": "+r.describeFault(*fault, at.Meaning))
		}
	}
	if check := r.kind.checkAnnotations; check != nil {
		if err := check(object.GetAnnotations()); err != nil {
			resp.Diagnostics.AddAttributeError(path.Root("annotations"), "Invalid "+r.kind.gvk.Kind, err.Error())
		}
	}
	isSet := func(name string) bool { return !rawAttribute(req.Config.Raw, name).IsNull() }
	if names := r.kind.needsOneOf; len(names) > 0 && !slices.ContainsFunc(names, isSet) {
		resp.Diagnostics.AddError("Invalid "+r.kind.gvk.Kind, "Set "+strings.Join(names, " or ")+"; without either it has no effect.")
	}
}

// describeFault puts one of the API's faults in terms of attributes.
func (r *objectResource) describeFault(fault field.Error, meaning shape.Meaning) string {
	detail := strings.TrimPrefix(fault.Detail, fault.Field+" in body ")
	if pattern, ok := strings.CutPrefix(detail, "should match "); ok && meaning != shape.Literal {
		detail = fmt.Sprintf("write %s. The exact form is %s", meaning.Form(), pattern)
	}
	fault.Detail = r.kind.shape().Reword(detail)
	// A rule over several fields gives their type, or all of them, as the bad value.
	if value, isText := fault.BadValue.(string); detail != "" && (!isText || value == "object" || value == "array") {
		return fault.Detail
	}
	return fault.ErrorBody()
}

func (r *objectResource) ModifyPlan(ctx context.Context, req resource.ModifyPlanRequest, resp *resource.ModifyPlanResponse) {
	ctx, cancel := context.WithTimeout(ctx, timeAllowed(req.State.Raw, "read"))
	defer cancel()
	prior, planned := req.State.Raw, req.Plan.Raw
	if r.kind == nodePoolKind && !planned.IsNull() {
		r.advisePool(ctx, prior, planned, &resp.Diagnostics)
	}
	if prior.IsNull() {
		r.noteClass(prior, planned)
		r.planCreation(ctx, req, resp)
		return
	}
	action := "Removing "
	if !planned.IsNull() {
		action = "Replacing "
		if mode := r.kind.modeAttribute; mode != "" && rawAttribute(planned, mode).IsKnown() &&
			rawAttribute(planned, mode).IsNull() != rawAttribute(prior, mode).IsNull() {
			resp.RequiresReplace.Append(path.Root(mode))
		} else if r.kind.id(planned) == r.kind.id(prior) {
			resp.Plan.Raw = r.kind.shape().Settle(planned, prior)
			r.previewEdit(ctx, prior, resp.Plan.Raw, &resp.Diagnostics)
			return
		}
	}
	if r.kind == nodePoolKind {
		r.previewRemoval(ctx, action, prior, planned, &resp.Diagnostics)
	} else if r.kind.fleet != nil {
		r.provider.warnOfDrain(ctx, action+install.Title(r.kind.object(prior)), r.kind.scope(prior), prior, &resp.Diagnostics)
	}
}

// planCreation warns of an object that exists already. That is all a provider sees of a tainted resource.
func (r *objectResource) planCreation(ctx context.Context, req resource.ModifyPlanRequest, resp *resource.ModifyPlanResponse) {
	object, name := r.kind.object(req.Plan.Raw), stringAttribute(req.Plan.Raw, "cluster_name")
	if r.kind.fleet == nil || name == "" || object.GetName() == "" {
		return
	}
	cluster, err := r.provider.cluster(ctx, name)
	if err != nil {
		return
	}
	if live, err := cluster.Get(ctx, object); err == nil && live != nil {
		resp.Diagnostics.AddWarning(install.Title(object)+" exists already",
			fmt.Sprintf("Unless this plan replaces it, import it with the id %q.", r.kind.id(req.Plan.Raw)))
		r.provider.warnOfDrain(ctx, "Replacing "+install.Title(object), r.kind.scope(req.Plan.Raw), req.Plan.Raw, &resp.Diagnostics)
	}
}
