package provider

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/engine/eligibility"
	"joiner.dev/joiner/provider/infra"
	"joiner.dev/joiner/provider/install"
	"joiner.dev/joiner/provider/internal/shape"
)

// nodePoolKind is joiner_node_pool. Its attributes follow from the CRD, and objectResource manages it.
var nodePoolKind = &objectKind{
	description: "A NodePool: which nodes may be launched, how many, and when they may be removed. Changing `template` may replace its nodes, within the budgets; the plan says how many.\n\n" +
		"Destroying or renaming a pool **drains and terminates all its nodes**. The pool is marked as retiring and launches nothing more, " +
		"and the controller moves its pods to other pools as the disruption budgets allow. " +
		"Replacing it under the same name touches no node.",
	gvk: install.NodePool,
	meanings: map[string]shape.Meaning{
		"spec.limits":                               shape.Quantity,
		"spec.disruption.consolidateAfter":          shape.Duration,
		"spec.disruption.budgets.duration":          shape.Duration,
		"spec.template.spec.expireAfter":            shape.Duration,
		"spec.template.spec.terminationGracePeriod": shape.Duration,
	},
	fleet: func(cluster, name string) infra.Scope { return infra.Scope{Cluster: cluster, NodePool: name} },
	complete: func(pool *install.Object) {
		found, _, _ := unstructured.NestedFieldNoCopy(pool.Object, "spec", "template", "spec", "nodeClassRef")
		if reference, ok := found.(map[string]any); ok {
			reference["group"], reference["kind"] = install.NodeClass.Group, install.NodeClass.Kind
		}
	},
	modeAttribute: "replicas",
	checkAnnotations: func(annotations map[string]string) error {
		return eligibility.PolicyOf(&v1.NodePool{ObjectMeta: metav1.ObjectMeta{Annotations: annotations}}).Err
	},
}
