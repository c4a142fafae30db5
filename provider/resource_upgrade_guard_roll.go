package provider

import (
	"context"
	"fmt"

	"github.com/hashicorp/terraform-plugin-framework/diag"

	"joiner.dev/joiner/internal/api/awsv1"
	"joiner.dev/joiner/internal/compat"
	cloud "joiner.dev/joiner/internal/ec2"
	"joiner.dev/joiner/internal/phrase"
	"joiner.dev/joiner/provider/guard"
	"joiner.dev/joiner/provider/preview"
)

// previewRoll reports the nodes that the move to the pinned version replaces, and holds it to max_replaced_nodes.
func (r *guardResource) previewRoll(ctx context.Context, plan guardModel, situation guard.Situation, refuses bool) (diags diag.Diagnostics) {
	if !situation.MayReplaceNodes() {
		return nil
	}
	move := fmt.Sprintf("Moving the cluster from Kubernetes %s to %s", situation.Live, situation.Target())
	limit, limited := plan.MaxReplacedNodes.ValueInt64(), !plan.MaxReplacedNodes.IsNull() && !plan.MaxReplacedNodes.IsUnknown()
	impact, err := r.roll(ctx, plan, situation)
	if err != nil {
		detail := "They could not be counted. " + explained(err)
		if limited {
			detail += "\n\n" + limitUnchecked
		}
		addErrorOrWarning(&diags, refuses && limited, move+" may replace nodes", detail)
		return diags
	}
	if len(impact.Nodes) == 0 {
		return nil
	}
	detail := impact.Describe(func(string) string { return "images that follow the cluster's version" })
	exceeded := limited && int64(len(impact.Nodes)) > limit
	if exceeded {
		detail = fmt.Sprintf(limitExceeded, limit, detail)
	}
	addErrorOrWarning(&diags, refuses && exceeded, move+" replaces "+phrase.Counted(len(impact.Nodes), "node"), detail)
	return diags
}

func (r *guardResource) roll(ctx context.Context, plan guardModel, situation guard.Situation) (*preview.Impact, error) {
	clients, err := r.provider.clients(ctx)
	if err != nil {
		return nil, err
	}
	cluster, err := r.provider.previewCluster(ctx, situation.Cluster)
	if err != nil {
		return nil, err
	}
	planned := plan.terms(ctx, guardModel{})
	on := func(version compat.Kubernetes) preview.ImagesOf {
		return func(class *awsv1.EC2NodeClass) ([]awsv1.AMI, error) {
			spec := class.Spec
			if terms := planned[class.Name]; len(terms) > 0 {
				spec.AMISelectorTerms = terms
			}
			return cloud.ResolveImages(ctx, clients.Config, &spec, version.String(), class.Status.AMIs...)
		}
	}
	return cluster.MoveKubernetes(on(situation.Live), on(situation.Target()))
}
