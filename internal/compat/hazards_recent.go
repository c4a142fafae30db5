package compat

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
)

// recentHazards are those of upgrades to 1.15 and later, apart from the CRDs' new fields.
func recentHazards() []hazard {
	v115 := upgradeTo("1.15.0")
	gate := func(name string) probe {
		return where(ControllerDeployment, setting("FEATURE_GATES", containing(name+"=true")))
	}
	severalDNS := func(class Object) bool { return len(class.values("spec", "kubelet", "clusterDNS")) > 1 }
	onKubernetes137 := trigger{"1.15 or later on Kubernetes 1.37 or later", func(c Change) bool {
		return !below(c.To.Version, "1.15.0") && c.To.Kubernetes.Compare(Kubernetes{1, 37}) >= 0
	}}
	return []hazard{
		{"repair-voluntary", Warning, v115,
			"Node repair now launches a replacement first, keeps to budgets under the reason `Unhealthy`, and drains for at most 10 minutes. A budget of 0 without reasons stops it.",
			"Review the budgets, or set `LEGACY_NODE_REPAIR=true` to keep the old behaviour.", gate("NodeRepair")},
		{"kubelet-settings-refused", Error, v115,
			"A class launches nothing if it has `podsPerCore` on Bottlerocket, or several `clusterDNS` addresses on AL2, Bottlerocket or Windows.",
			"Remove `podsPerCore`, and keep only the first address. Neither had any effect.",
			where(NodeClasses, either(
				all(ofFamily("Bottlerocket"), has("spec.kubelet.podsPerCore")),
				all(ofFamily("AL2", "Bottlerocket", "Windows2019", "Windows2022", "Windows2025"), severalDNS)))},
		{"kubelet-validated-late", Warning, v115,
			"The API server no longer refuses an invalid `kubelet`. The class is stored, and launches nothing.",
			"Make pipelines wait for the class's condition `ValidationSucceeded`.", where(NodeClasses, has("spec.kubelet"))},
		{"deletion-cost-deprecated", Warning, v115,
			"Consolidation reads `karpenter.sh/disruption-cost`. It falls back to `controller.kubernetes.io/pod-deletion-cost` only without the gate `PodDeletionCostManagement`, which overwrites that annotation.",
			"Give those pods the new annotation too.",
			where(Pods, annotated("controller.kubernetes.io/pod-deletion-cost"), not(annotated("karpenter.sh/disruption-cost")))},
		{"metric-labels-1.15", Warning, v115,
			"The budget metrics give `reason` in lower case, queue failures give the kind of consolidation as `consolidation_type`, and an unclassified cloud error has `error=\"unknown\"`.",
			"Update rules and dashboards.",
			inRules("karpenter_nodepool_allowed_disruptions", "karpenter_nodepool_nodes_consuming_budgets",
				"karpenter_voluntary_disruption_queue_failures_total", "karpenter_cloudprovider_errors_total")},
		{"bottlerocket-root-too-small", Warning, onKubernetes137,
			"Bottlerocket's NVIDIA images do not launch with less than 6Gi on `/dev/xvda`.", "Raise that `volumeSize` in the classes that serve GPUs.",
			where(NodeClasses, ofFamily("Bottlerocket"), smallRootVolume)},
		{"hazards-1.16-unknown", Warning, upgradeTo("1.16.0"),
			"Apart from its need for Kubernetes 1.32, this provider has no facts on what 1.16 changes.", "Read Karpenter's upgrade guide for it.", unseen},
	}
}

// ofFamily tests a class's AMI family, which an alias gives where the class names none.
func ofFamily(families ...string) test {
	return func(class Object) bool {
		family := class.text("spec", "amiFamily")
		if family == "" {
			family, _, _ = strings.Cut(class.text("spec", "amiSelectorTerms", "alias"), "@")
		}
		return slices.ContainsFunc(families, func(name string) bool { return strings.EqualFold(name, family) })
	}
}

func smallRootVolume(class Object) bool {
	return slices.ContainsFunc(class.values("spec", "blockDeviceMappings"), func(value any) bool {
		fields, _ := value.(map[string]any)
		mapping := Object{Fields: fields}
		size, err := resource.ParseQuantity(mapping.text("ebs", "volumeSize"))
		// A size is rounded up to whole GiB.
		return mapping.text("deviceName") == "/dev/xvda" && err == nil && size.Value() <= 5<<30
	})
}
