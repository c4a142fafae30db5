package provider

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"time"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/tfsdk"

	"joiner.dev/joiner/provider/install"
	"joiner.dev/joiner/provider/takeover"
)

// controllerChange is one Create or Update.
type controllerChange struct {
	cluster *install.Cluster
	plan    tfsdk.Plan
	// running is what the cluster, or else the state, has of the controller. It may be nil.
	running *controllerConfig
	// fresh is true unless both the state and the cluster have a controller.
	fresh bool
	state *tfsdk.State
}

// apply keeps state true at each step. State and an error taint a new resource, which is harmless here: its
// replacement is applied in place.
func (r *controllerResource) apply(ctx context.Context, change controllerChange, diags *diag.Diagnostics) {
	cluster := change.cluster
	config, err := r.complete(ctx, &change, diags)
	if err != nil {
		addError(diags, "Cannot complete the controller's configuration", err)
		return
	}
	handsOver, err := change.handsOver(ctx, config)
	if err != nil {
		addError(diags, "Cannot look for Karpenter in cluster "+cluster.Name, err)
		return
	}
	// The plan has shown the warnings.
	var found diag.Diagnostics
	check := controllerCheck{provider: r.provider, cluster: cluster, config: config, installed: change.running.release(), diags: &found, refuses: true}
	check.beforeWriting(ctx, handsOver)
	if diags.Append(found.Errors()...); diags.HasError() {
		return
	}

	wanted, err := config.controller(cluster.Region())
	var previous *install.Controller
	if err == nil && change.running != nil {
		previous = new(install.Controller)
		*previous, err = change.running.controller(cluster.Region())
	}
	if err != nil {
		addError(diags, "Invalid controller configuration", err)
		return
	}
	if handsOver {
		change.handOver(ctx, check, wanted, previous, diags)
	} else {
		change.install(ctx, check, wanted, previous, diags)
	}
	if diags.HasError() {
		return
	}
	if !config.observes() {
		err = takeover.New(cluster).KeepAccount(ctx, wanted)
	}
	if err := errors.Join(err, cluster.SetManaged(ctx, true)); err != nil {
		addError(diags, "Cannot finish the installation of the controller", err)
	}
	change.running.leaveRepository(ctx, cluster, config.ImageRepository, diags)
}

// complete fills in what the plan could not know.
func (r *controllerResource) complete(ctx context.Context, change *controllerChange, diags *diag.Diagnostics) (controllerConfig, error) {
	plan, cluster, state := &change.plan, change.cluster, change.state.Raw
	config, err := controllerConfigOf(plan.Raw)
	if err == nil && config.ResolvedVersion == "" {
		config.ResolvedVersion, err = r.resolve(config, stringAttribute(state, "resolved_version"), cluster)
	}
	if err == nil {
		err = config.checkImage(config.ResolvedVersion)
	}
	values := map[string]any{"id": cluster.Name, "drift": []string{}, "resolved_version": config.ResolvedVersion, "image": config.image(config.ResolvedVersion)}
	if err == nil && !fullyKnown(plan.Raw, "inherited") {
		values["inherited"], err = inheritance(ctx, cluster, config, change.running)
	}
	if err != nil {
		return config, err
	}
	if !fullyKnown(plan.Raw, "role_id") {
		values["role_id"] = textOrNull(liveRoleID(ctx, cluster, config, stringAttribute(state, "role_id")))
	}
	setAttributes(ctx, plan, values, diags)
	return controllerConfigOf(plan.Raw)
}

// handsOver is true when this change is what replaces Karpenter, or finishes an attempt that was cut off.
func (c controllerChange) handsOver(ctx context.Context, config controllerConfig) (bool, error) {
	if !config.Takeover {
		return false, nil
	}
	status, err := takeover.New(c.cluster).Status(ctx)
	return !status.JoinerActs && (status.Pending || status.Karpenter && c.fresh), err
}

func (c controllerChange) install(ctx context.Context, check controllerCheck, wanted install.Controller, previous *install.Controller, diags *diag.Diagnostics) {
	if !wanted.Observes() {
		if err := takeover.New(c.cluster).Admit(ctx, wanted); err != nil {
			addError(diags, "Cannot take Karpenter's lease and service account", err)
			return
		}
	}
	outcome, err := c.cluster.InstallController(ctx, wanted, previous)
	if err == nil || previous == nil {
		c.save(outcome, diags)
	}
	if err != nil {
		addError(diags, "Cannot start the controller", explainRollout(ctx, check, outcome, err))
	}
}

func (c controllerChange) handOver(ctx context.Context, check controllerCheck, wanted install.Controller, previous *install.Controller, diags *diag.Diagnostics) {
	t := takeover.New(c.cluster)
	t.ControllerRole = wanted.RoleARN
	handover, err := t.Replace(ctx, wanted, previous)
	if handover.Stage == takeover.Installed {
		c.save(handover.Outcome, diags)
	}
	if _, blocked := errors.AsType[takeover.Blocked](err); err != nil && !blocked {
		err = explainRollout(ctx, check, handover.Outcome, err)
	}
	reportTakeover(c.cluster.Name, handover.Result, err, failedHandovers[handover.Stage], diags)
}

func (c controllerChange) save(outcome install.Outcome, diags *diag.Diagnostics) {
	c.state.Raw = c.plan.Raw
	if outcome.Shortfall != "" {
		diags.AddWarning("The controller runs with fewer replicas than asked for", outcome.Shortfall+"\n\nAutoscaling works, but may have no standby replica until that is fixed.")
	}
}

func explainRollout(ctx context.Context, check controllerCheck, outcome install.Outcome, err error) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 30*time.Second)
	defer cancel()
	notes := []string{check.config.redact(explained(err))}
	if errors.Is(err, install.ErrNotReady) {
		notes = append(notes, cmp.Or(check.identityProblem(ctx), "Correct the cause, then apply again."))
	}
	if outcome.Restored {
		notes = append(notes, "The previous configuration was put back, and no node was touched.")
	}
	return errors.New(strings.Join(notes, "\n\n"))
}
