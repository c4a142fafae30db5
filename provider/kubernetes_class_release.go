package provider

import (
	"context"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-go/tftypes"
	"k8s.io/apimachinery/pkg/runtime"

	"joiner.dev/joiner/internal/api/awsv1"
	"joiner.dev/joiner/internal/api/kubeletconfig"
	"joiner.dev/joiner/internal/compat"
)

// requireRelease refuses a class with fields that the cluster's controller is too old to read.
func (r *objectResource) requireRelease(ctx context.Context, prior, planned tftypes.Value, diags *diag.Diagnostics) {
	var class awsv1.EC2NodeClass
	name := stringAttribute(planned, "cluster_name")
	if planned.Equal(prior) || name == "" || runtime.DefaultUnstructuredConverter.FromUnstructured(r.kind.object(planned).Object, &class) != nil {
		return
	}
	used, upgraded := classFeatures(class.Spec), func() bool { return r.provider.noted(factCurrentRelease, name, "") }
	if len(used) == 0 || upgraded() {
		return
	}
	cluster, err := r.provider.cluster(ctx, name)
	if err != nil {
		return // The apply checks again.
	}
	controllers, _ := cluster.Controllers(ctx)
	for _, controller := range controllers {
		release, err := compat.ParseVersion(controller.Version)
		if err != nil || !controller.Joiner {
			continue
		}
		for _, finding := range compat.CheckFeatures(release, used...) {
			if !soon(ctx, upgraded) {
				diags.AddError(finding.Summary+" in EC2NodeClass "+class.Name, finding.Detail+"\n\n"+finding.Remedy)
			}
		}
	}
}

func classFeatures(spec awsv1.EC2NodeClassSpec) []string {
	var used []string
	if spec.EnclaveOptions != nil {
		used = append(used, compat.FeatureEnclaves)
	}
	if kubeletconfig.Used(spec.Kubelet) {
		used = append(used, compat.FeatureKubeletExpressions)
	}
	if spec.Kubelet != nil && len(spec.Kubelet.Other) > 0 {
		used = append(used, compat.FeatureKubeletFields)
	}
	return used
}
