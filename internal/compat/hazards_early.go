package compat

import (
	"slices"
	"strings"
)

// earlyHazards are those of upgrades to releases below 1.0, newest first, apart from the CRDs' new fields.
func earlyHazards() []hazard {
	note := func(id, version, fact, remedy string) hazard {
		return hazard{id, Warning, upgradeTo(version), fact, remedy, nil}
	}
	selectors := func(t func(path string) test) test {
		return either(t("spec.subnetSelectorTerms.tags"), t("spec.securityGroupSelectorTerms.tags"), t("spec.amiSelectorTerms.tags"))
	}
	return []hazard{
		note("log-fields-changed", "0.37.0", "Logs name the controller in `controller`, the class controller splits in three, and claim conditions lose `severity`.", "Update log queries and scripts."),
		{"price-metric-renamed", Warning, upgradeTo("0.36.0"),
			"The price estimate metric becomes `karpenter_cloudprovider_instance_type_offering_price_estimate`, without `region`.", "Update rules and dashboards.",
			inRules("karpenter_cloudprovider_instance_type_price_estimate")},
		note("tags-lose-v", "0.35.0", "Chart versions and image tags no longer start with `v`.", "Drop the `v` from your pin."),
		note("disruption-budgets-arrive", "0.34.0", "Up to 10% of a pool is disrupted at once, and the controller needs more CPU and memory.", "Set budgets, and raise its resources."),
		note("chart-pod-defaults", "0.34.0", "The pod gets an `fsGroup` and the DNS policy `ClusterFirst`, so it needs CoreDNS to start.", "Set `dnsPolicy=Default` if Karpenter's nodes host CoreDNS."),
		{"pool-resources-refused", Error, upgradeTo("0.34.0"),
			"A pool with `template.spec.resources` can no longer be updated.", "Remove the field.",
			where(NodePools, has("spec.template.spec.resources.requests"))},
		{"provisioner-label-removed", Error, upgradeTo("0.33.0"),
			"Nodes no longer get the label `karpenter.sh/provisioner-name`, so pods that select it stay pending.", "Select `karpenter.sh/nodepool`; `joiner convert` rewrites manifests.",
			anyOf(where(Pods, mentions("spec", "karpenter.sh/provisioner-name")), where(NodePools, mentions("spec", "karpenter.sh/provisioner-name")))},
		{"iam-tag-spot-requests", Error, upgradeTo("0.33.0"),
			"The controller needs `ec2:CreateTags` on `spot-instances-request`.", "Grant it first.", unseen},
		{"namespace-kube-system", Warning, upgradeTo("0.33.0"),
			"The recommended namespace becomes `kube-system`.", "If you move, change the service account in the role's trust policy.",
			where(ControllerDeployment, not(is("metadata.namespace", "kube-system")))},
		{"webhooks-off", Error, upgradeTo("0.33.0").and("on Kubernetes below 1.25", func(c Change) bool { return c.To.Kubernetes.Compare(Kubernetes{1, 25}) < 0 }),
			"Webhooks are off by default, and this API server does not run the CRDs' own validation.", "Set `webhook.enabled=true`.", unseen},
		note("settings-leave-configmap", "0.33.0", "Settings and logging are no longer read from ConfigMaps, and the log level becomes `info`.", "Pass them as environment variables."),
		note("drift-on-by-default", "0.33.0", "Drift is on by default, so nodes that differ from their pool are replaced.", "Review the pools first, or set `Drift=false`."),
		{"selector-lists-removed", Error, upgradeTo("0.33.0"),
			"A comma in a selector's tag value no longer separates alternatives.", "Write one term for each value.",
			where(NodeClasses, selectors(listInTags))},
		note("api-v1beta1", "0.32.0", "The v1beta1 API arrives, with a new IAM policy, renamed chart values, JSON logs and webhook metrics on port 8001.", "Follow Karpenter's v1beta1 migration, policy first."),
		note("disruption-taint-arrives", "0.32.0", "Draining uses the taint `karpenter.sh/disruption`, so DaemonSet pods are evicted too.", "Tolerate it in pods that must stay to the end."),
		note("security-context-container", "0.31.0", "The chart's security context covers only its own container.", "Set one on each sidecar."),
		note("static-drift", "0.30.0", "Edits to Provisioners and templates drift nodes, but only those launched from now on.", "Replace older nodes once."),
		{"selector-ids-exclusive", Error, upgradeTo("0.30.0"),
			"A selector may no longer mix ids with other keys.", "Keep one or the other.",
			anyOf(where(NodeTemplates, mixesIDs("spec")), where(Provisioners, mixesIDs("spec", "provider")))},
		note("security-context-fixed", "0.30.0", "The chart's security context can no longer be overridden.", "Give sidecars their own."),
		note("service-ports", "0.29.0", "The Service's metrics port becomes 8000, and its webhook port 8443.", "Update scrapers and firewalls."),
		note("network-drift", "0.29.0", "Nodes whose subnet or security groups no longer match are drifted.", "Check the selectors, and who may change those tags."),
		note("machines-arrive", "0.28.0", "Machines track instances by tag, node metrics move to them, the pod's metrics port becomes 8000, and `extraObjects` and `aws.nodeNameConvention` go.",
			"Update values and dashboards, and restrict who may tag instances."),
		{"restricted-tags", Error, upgradeTo("0.28.0"),
			"Templates may no longer set the tags that the controller tracks instances by.", "Remove them.",
			where(NodeTemplates, mentions("spec.tags", "karpenter.sh/managed-by", "karpenter.sh/provisioner-name", "kubernetes.io/cluster/"))},
		{"stale-defaulting-webhook", Error, upgradeTo("0.27.3"),
			"The webhook `defaulting.webhook.karpenter.sh` is no longer served.", "Delete it, unless Helm manages it.",
			where(Webhooks, is("metadata.name", "defaulting.webhook.karpenter.sh"), not(annotated("meta.helm.sh/release-name")))},
		note("replicas-need-hosts", "0.27.0", "Replicas must run on different nodes.", "Add a node, or run one replica."),
		note("controller-metrics-renamed", "0.27.0", "Controller metrics move under `controller_runtime_`, with new controller names.", "Update rules and dashboards."),
		note("do-not-evict-voluntary", "0.26.0", "`karpenter.sh/do-not-evict` no longer holds up a deleted or interrupted node.", "Use a PodDisruptionBudget for that."),
		note("chart-image-and-resources", "0.26.0", "The chart sets no resources, and `controller.image` becomes a map.", "Update your values."),
		{"iam-describe-cluster", Warning, upgradeTo("0.25.0"),
			"Finding the cluster's endpoint takes `eks:DescribeCluster`.", "Grant it, or keep `clusterEndpoint`.", denied("eks:DescribeCluster")},
		note("settings-need-restart", "0.24.0", "Settings are read only at start, and `aws.tags` becomes one JSON object.", "Rewrite the tags, and restart after a change."),
		note("types-unfiltered", "0.24.0", "`g2` and FPGA types are no longer left out.", "Exclude them in requirements."),
		{"needs-policy-v1", Error, upgradeTo("0.22.0").and("on Kubernetes below 1.21", func(c Change) bool { return c.To.Kubernetes.Compare(Kubernetes{1, 21}) < 0 }),
			"The controller uses the `policy/v1` API.", "Upgrade the cluster first.", nil},
		note("categories-unranked", "0.20.0", "Common instance categories are no longer preferred.", "Name the categories that you want."),
		note("single-binary", "0.19.0", "The webhook joins the controller's container, settings move to a ConfigMap, CRDs move to other URLs, and default categories are written into Provisioners.",
			"Update values and scripts, and check unconstrained Provisioners."),
		note("native-interruption", "0.19.0", "The controller can handle interruptions itself.", "Remove Node Termination Handler before naming a queue."),
		{"bare-pods-evicted", Warning, upgradeTo("0.19.0"),
			"Pods without an owner are now evicted.", "Annotate those that must stay with `karpenter.sh/do-not-evict`.", where(Pods, not(has("metadata.ownerReferences")))},
		note("consolidation-metrics-removed", "0.18.0", "Consolidation's node counters give way to a `reason` on the general ones.", "Update rules and dashboards."),
		note("chart-in-oci", "0.17.0", "The chart moves to an OCI registry.", "Use Helm 3.8 or later, the chart's full URL, and a version that starts with `v`."),
		{"iam-describe-images", Warning, upgradeTo("0.14.0"),
			"Custom images take `ec2:DescribeImages`.", "Grant it.", denied("ec2:DescribeImages")},
		note("launch-defaults", "0.14.0", "Older launch templates are no longer cleaned up, metal and old types are left out by default, the pod tolerates `CriticalAddonsOnly`, and `maxPods` supersedes `AWS_ENI_LIMITED_POD_DENSITY`.",
			"Delete old templates, and name the types that you need."),
		{"iam-prices", Error, upgradeTo("0.13.0"),
			"The controller needs `pricing:GetProducts` and `ec2:DescribeSpotPriceHistory`.", "Grant them first.", denied("pricing:GetProducts", "ec2:DescribeSpotPriceHistory")},
		note("provisioner-owns-nodes", "0.12.0", "Deleting a Provisioner now deletes its nodes.", "Remove the owner reference from nodes that must outlive it."),
		{"template-crd-renamed", Warning, upgradeTo("0.12.0").and("from 0.10.1 or later", func(c Change) bool { return !below(c.From.Version, "0.10.1") }),
			"The CRD `awsnodetemplate` is renamed to the plural.", "Save the templates, replace the CRD, and apply them again.", nil},
		note("extended-resources", "0.11.0", "Pod ENIs are reported only with `AWS_ENABLE_POD_ENI`, and other extended resources only by device plugins.", "Set it if pods have security groups."),
		note("chart-cluster-values", "0.6.2", "`clusterName` and `clusterEndpoint` move to the top of the chart's values.", "Update your values."),
	}
}

func listInTags(path string) test {
	return func(o Object) bool {
		for _, tags := range o.values(strings.Split(path, ".")...) {
			fields, _ := tags.(map[string]any)
			for _, value := range fields {
				if text, _ := value.(string); strings.Contains(text, ",") {
					return true
				}
			}
		}
		return false
	}
}

func mixesIDs(path ...string) test {
	return func(o Object) bool {
		for _, name := range []string{"subnetSelector", "securityGroupSelector", "amiSelector"} {
			for _, selector := range o.values(append(slices.Clone(path), name)...) {
				if fields, _ := selector.(map[string]any); len(fields) > 1 && (fields["aws-ids"] != nil || fields["aws::ids"] != nil) {
					return true
				}
			}
		}
		return false
	}
}
