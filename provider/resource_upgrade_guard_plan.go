package provider

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/types"
	"github.com/hashicorp/terraform-plugin-framework/types/basetypes"

	"joiner.dev/joiner/internal/api/awsv1"
	"joiner.dev/joiner/internal/compat"
	"joiner.dev/joiner/provider/guard"
	"joiner.dev/joiner/provider/infra"
	"joiner.dev/joiner/provider/install"
)

func (r *guardResource) ModifyPlan(ctx context.Context, req resource.ModifyPlanRequest, resp *resource.ModifyPlanResponse) {
	if req.Plan.Raw.IsNull() {
		return
	}
	var plan, prior guardModel
	resp.Diagnostics.Append(req.Plan.Get(ctx, &plan)...)
	if !req.State.Raw.IsNull() {
		resp.Diagnostics.Append(req.State.Get(ctx, &prior)...)
	}
	timeout, diags := plan.Timeouts.Read(ctx, awsReadTimeout)
	if resp.Diagnostics.Append(diags...); resp.Diagnostics.HasError() {
		return
	}
	// A move to another cluster is planned again, as a creation.
	if !prior.ClusterName.IsNull() && !prior.ClusterName.Equal(plan.ClusterName) {
		return
	}
	// What is not known yet may be the fix or the override. The checks run again at apply.
	decidable := known(ctx, plan.AutoUpgrade, plan.HorizonDays, plan.AllowFindings, plan.Takeover) && !plan.NodeClasses.IsUnknown()
	changes := !req.Plan.Raw.Equal(req.State.Raw)
	refuses := decidable && plan.Enforce.ValueBool() && changes
	const later = "Checks on the cluster will run at apply"
	if r.provider.unknown() || !known(ctx, plan.ClusterName, plan.KubernetesVersion) {
		resp.Diagnostics.AddWarning(later, "The guard's cluster, its version or the provider's configuration is not known yet. "+
			"If the guard takes its version from an attribute of the cluster, it is checked only after EKS has upgraded, when it can stop nothing. "+
			"Give it the variable that sets the cluster's version instead.")
		resp.Diagnostics.Append(plan.previewScoringUnseen(prior, refuses)...)
		// An unknown provider block may name a releases file.
		if !r.provider.unknown() && req.State.Raw.IsNull() {
			resp.Diagnostics.Append(plan.diagnose(r.reviewBeforeCreation(plan), refuses)...)
		}
		return
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	switch situation, err := r.survey(ctx, plan, prior); {
	case errors.Is(err, infra.ErrClusterNotFound):
		resp.Diagnostics.AddWarning(later, explained(err)+"\n\nThis is expected if the same apply creates the cluster.")
		resp.Diagnostics.Append(plan.previewScoringUnseen(prior, refuses)...)
		resp.Diagnostics.Append(plan.diagnose(r.reviewBeforeCreation(plan), refuses)...)
	case err != nil:
		addErrorOrWarning(&resp.Diagnostics, refuses, "Cannot check the cluster's upgrades", explained(err))
		resp.Diagnostics.Append(plan.previewScoringUnseen(prior, refuses)...)
	default:
		resp.Diagnostics.Append(plan.diagnose(guard.Review(situation), refuses)...)
		resp.Diagnostics.Append(r.previewRoll(ctx, plan, situation, refuses)...)
		resp.Diagnostics.Append(r.previewScoring(ctx, plan, situation, refuses)...)
		if changes {
			r.planForced(ctx, &plan, prior, situation)
			resp.Diagnostics.Append(resp.Plan.Set(ctx, &plan)...)
		}
	}
}

func (r *guardResource) reviewBeforeCreation(plan guardModel) []compat.Finding {
	intent := plan.intent(guardModel{})
	if intent.Pin != nil {
		r.planJoiner(plan, intent, nil, *intent.Pin)
	}
	return guard.ReviewBeforeCreation(intent, guard.FactsOf(r.provider.facts()))
}

// planJoiner adds to the intent the release that joiner_controller will choose.
func (r *guardResource) planJoiner(plan guardModel, intent guard.Intent, installed *compat.Version, kubernetes compat.Kubernetes) {
	if plan.ControllerVersion.IsUnknown() {
		intent.Releases[compat.Joiner] = nil
	} else if !plan.ControllerVersion.IsNull() {
		// A constraint that cannot be met is joiner_controller's to report.
		request, _ := compat.ParseRequest(plan.ControllerVersion.ValueString())
		intent.Releases[compat.Joiner], _ = r.provider.releases().Resolve(request, installed, kubernetes)
	}
}

func (r *guardResource) survey(ctx context.Context, plan, prior guardModel) (guard.Situation, error) {
	clients, err := r.provider.clients(ctx)
	if err != nil {
		return guard.Situation{}, err
	}
	name := plan.ClusterName.ValueString()
	situation, err := guard.Survey(ctx, clients, guard.Request{
		Intent: plan.intent(prior), Cluster: name, Facts: guard.FactsOf(r.provider.facts()),
		Terms: plan.terms(ctx, prior), FormerTerms: prior.terms(ctx, guardModel{}),
		Connect: func(ctx context.Context) (*install.Cluster, error) { return r.provider.cluster(ctx, name) },
	})
	if err != nil {
		return situation, err
	}
	var installed *compat.Version
	if i := slices.IndexFunc(situation.Controllers, func(c guard.Controller) bool { return c.Product == compat.Joiner }); i >= 0 {
		installed = situation.Controllers[i].Version
	}
	r.planJoiner(plan, situation.Intent, installed, situation.Live)
	return situation, nil
}

func (m guardModel) intent(prior guardModel) guard.Intent {
	intent := guard.Intent{Horizon: time.Duration(m.HorizonDays.ValueInt32()) * 24 * time.Hour, Releases: map[compat.Product]*compat.Version{}}
	if pin, err := compat.ParseKubernetes(m.KubernetesVersion.ValueString()); err == nil {
		intent.Pin = &pin
	}
	if !m.AutoUpgrade.IsNull() && !m.AutoUpgrade.IsUnknown() {
		intent.AutoUpgrade, intent.NewPolicy = m.AutoUpgrade.ValueBoolPointer(), !m.AutoUpgrade.Equal(prior.AutoUpgrade)
	}
	intent.Takeover = m.Takeover.ValueBool()
	if !m.KarpenterVersion.IsNull() {
		intent.Releases[compat.Karpenter], _ = parseKarpenter(m.KarpenterVersion.ValueString()) // Only an unknown value fails.
	}
	// Kubernetes's versions order as releases do. Constraints do not, so any change of one counts.
	revised := func(before, after types.String) bool {
		from, errFrom := parseKarpenter(before.ValueString())
		to, errTo := parseKarpenter(after.ValueString())
		if errFrom == nil && errTo == nil {
			return to.GreaterThan(from)
		}
		return !before.IsNull() && !after.IsNull() && !before.Equal(after)
	}
	// Turning auto-upgrade on can only bring the forced upgrade nearer, whatever else changes.
	intent.Revised = (!intent.NewPolicy || !m.AutoUpgrade.ValueBool()) && (revised(prior.KubernetesVersion, m.KubernetesVersion) ||
		revised(prior.KarpenterVersion, m.KarpenterVersion) || revised(prior.ControllerVersion, m.ControllerVersion))
	return intent
}

// terms leaves without any the classes that the plan removes, and those whose terms are not known yet.
func (m guardModel) terms(ctx context.Context, prior guardModel) map[string][]awsv1.AMISelectorTerm {
	terms := map[string][]awsv1.AMISelectorTerm{}
	if m.NodeClasses.IsNull() {
		return terms
	}
	for name := range prior.NodeClasses.Elements() {
		terms[name] = nil
	}
	for name, value := range m.NodeClasses.Elements() {
		terms[name] = nil
		var class guardClassModel
		if object, ok := value.(types.Object); !ok || !known(ctx, value) || object.As(ctx, &class, basetypes.ObjectAsOptions{}).HasError() {
			continue
		}
		for _, given := range class.Terms {
			term := awsv1.AMISelectorTerm{
				Alias: given.Alias.ValueString(), ID: given.ID.ValueString(), Name: given.Name.ValueString(),
				Owner: given.Owner.ValueString(), SSMParameter: given.SSMParameter.ValueString(),
			}
			if len(given.Tags.Elements()) > 0 {
				term.Tags = textsByKey(given.Tags)
			}
			terms[name] = append(terms[name], term)
		}
	}
	return terms
}

func (m guardModel) diagnose(findings []compat.Finding, refuses bool) (diags diag.Diagnostics) {
	for _, finding := range findings {
		detail := finding.Detail + "\n\n" + finding.Remedy
		switch {
		case finding.Severity != compat.Error:
			diags.AddWarning(finding.Summary, detail)
		case slices.Contains(textsIn(m.AllowFindings), finding.ID):
			diags.AddWarning(finding.Summary, fmt.Sprintf("%s\n\nThis is a warning because allow_findings has %q.", detail, finding.ID))
		case refuses:
			diags.AddError(finding.Summary, fmt.Sprintf("%s\n\nTo go ahead regardless, add %q to the guard's allow_findings.", detail, finding.ID))
		default:
			diags.AddWarning(finding.Summary, detail)
		}
	}
	return diags
}
