package provider

import (
	"context"

	"github.com/hashicorp/terraform-plugin-framework-validators/stringvalidator"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"

	"joiner.dev/joiner/internal/install"
)

func observingAttributes() map[string]schema.Attribute {
	return map[string]schema.Attribute{
		"mode": textWithDefault("active", "With `observe` the controller decides, logs and serves metrics, and writes nothing. That pauses Joiner, or tries it "+
			"beside Karpenter 1.0 or later, under a `service_account` of its own. An observer has read-only RBAC and at most one replica.",
			stringvalidator.OneOf("active", install.ModeObserve)),
		"service_monitor": schema.SingleNestedAttribute{
			Optional: true, MarkdownDescription: "Creates a ServiceMonitor for the Prometheus Operator, whose CRD must be installed. `{}` is enough.",
			Attributes: map[string]schema.Attribute{
				"labels": textMapOption("Labels by which your Prometheus selects ServiceMonitors, such as `{ release = \"kube-prometheus-stack\" }`.", labelValidators()...),
				"interval": textOption("Time between scrapes, such as `30s`. Default: Prometheus's own.",
					matches(`^([1-9]\d*h(\d+m)?(\d+s)?|[1-9]\d*m(\d+s)?|[1-9]\d*s)$`, `must be a duration such as "30s" or "1m"`)),
			},
		},
	}
}

func (c controllerConfig) observes() bool { return c.Mode == install.ModeObserve }

// besideKarpenter is what an observer needs of a cluster that Karpenter may run.
func (c controllerCheck) besideKarpenter(ctx context.Context, isError bool) {
	if err := c.cluster.RequireOwnAccount(ctx, c.config.Namespace, c.config.ServiceAccount); err != nil {
		addErrorOrWarning(c.diags, isError, "Cannot install an observer beside Karpenter", err.Error())
	}
}

// monitor may only warn at plan, since the same apply may install the CRD first.
func (c controllerCheck) monitor(ctx context.Context, isError bool) {
	if c.config.Monitor == nil {
		return
	}
	if err := c.cluster.RequireMonitors(ctx); err != nil {
		addErrorOrWarning(c.diags, isError, "Cannot create the ServiceMonitor", err.Error())
	}
}
