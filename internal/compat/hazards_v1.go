package compat

import (
	"regexp"
	"slices"
	"strings"
)

const ubuntuAnnotation = "compatibility.karpenter.k8s.aws/v1beta1-ubuntu"

var ubuntuWithoutImage = either(
	all(is("spec.amiFamily", "Ubuntu"), not(has("spec.amiSelectorTerms"))),
	func(class Object) bool {
		return strings.Contains(class.text("metadata", "annotations", ubuntuAnnotation), "incompatible")
	},
)

// v1Hazards are those of upgrades to 1.0 through 1.14, apart from the CRDs' new fields.
func v1Hazards() []hazard {
	v10, v11 := upgradeTo("1.0.0"), upgradeTo("1.1.0")
	incompleteRef := func(path string) test { return not(all(has(path+".group"), has(path+".kind"))) }
	return []hazard{
		{"conversion-webhook", Warning, v10,
			"The API server must reach the conversion webhook, and the CRDs must name its Service and namespace.",
			"Enable the webhook in both charts, and open port 8443 from the control plane to the pods.", anyOf(misdirectedWebhook, unseen)},
		{"stale-admission-webhooks", Error, v10,
			"Admission webhooks that 1.0 no longer serves would block every write.", "Delete them, unless Helm manages them.",
			where(Webhooks, not(annotated("meta.helm.sh/release-name")), is("metadata.name", "defaulting.webhook.karpenter.k8s.aws",
				"validation.webhook.karpenter.k8s.aws", "validation.webhook.karpenter.sh", "validation.webhook.config.karpenter.sh"))},
		{"iam-cluster-name-tag", Error, v10,
			"The tag `eks:eks-cluster-name` replaces `karpenter.sh/managed-by`.", "Allow that tag on instances and instance profiles, at creation and later.",
			anyOf(denied("ec2:CreateTags"), unseen)},
		{"ubuntu-removed", Error, v10,
			"The Ubuntu family is gone, and a class of it without image terms stops its pools.", "Give those classes `amiSelectorTerms`.", where(NodeClasses, ubuntuWithoutImage)},
		{"expiry-forceful", Warning, v10,
			"All nodes that are past `expireAfter` are drained together, with no disruption budget and before any replacement is launched.", "Replace overdue nodes first, or raise `expireAfter`.",
			where(NodePools, not(is("spec.disruption.expireAfter", "Never")))},
		{"drift-always-on", Warning, v10,
			"Drift can no longer be switched off, so nodes that differ from their pool or class are replaced.", "To keep them, add a budget of 0 for the reason `Drifted`.",
			where(ControllerDeployment, setting("FEATURE_GATES", containing("Drift=false")))},
		{"protection-annotations-removed", Error, v10,
			"`karpenter.sh/do-not-evict` and `karpenter.sh/do-not-consolidate` stop protecting anything, so pods and nodes that rely on them can be disrupted.", "Use `karpenter.sh/do-not-disrupt`; `joiner convert` rewrites manifests.",
			anyOf(where(Pods, oldProtection), where(Nodes, oldProtection))},
		{"disruption-taint-renamed", Warning, v10,
			"The taint `karpenter.sh/disruption` becomes `karpenter.sh/disrupted`.", "Add a toleration of the new taint.",
			where(Pods, is("spec.tolerations.key", "karpenter.sh/disruption"), not(is("spec.tolerations.key", "karpenter.sh/disrupted")))},
		{"custom-needs-unregistered-taint", Error, v10,
			"Nodes of the `Custom` family must register with the taint `karpenter.sh/unregistered:NoExecute`.", "Add it in the user data.",
			where(NodeClasses, is("spec.amiFamily", "Custom"), not(mentions("spec.userData", "karpenter.sh/unregistered")))},
		{"al2023-precedence", Warning, v10,
			"On AL2023, generated settings now win over your NodeConfig, and standard images no longer serve accelerated types.",
			"Move those settings to `kubelet`, and select accelerated images where they are needed.", where(NodeClasses, is("spec.amiFamily", "AL2023"))},
		{"metadata-hop-limit", Warning, v10,
			"The default metadata hop limit falls from 2 to 1, so pods outside the host network lose instance metadata and the node role's credentials.", "Write `httpPutResponseHopLimit: 2` in the manifests that rely on it.",
			where(NodeClasses, not(is("spec.metadataOptions.httpPutResponseHopLimit", "1")))},
		{"public-address-unset", Warning, v10,
			"Launches in private subnets no longer decline a public address, which some service control policies demand.", "Set `associatePublicIPAddress: false`.",
			where(NodeClasses, not(has("spec.associatePublicIPAddress")))},
		{"settings-removed", Warning, v10,
			"`LOGGING_CONFIG`, `ASSUME_ROLE_ARN`, `ASSUME_ROLE_DURATION` and `LEADER_ELECT` are ignored.", "Remove them; the last becomes `DISABLE_LEADER_ELECTION`.",
			inSettings("LOGGING_CONFIG", "ASSUME_ROLE_ARN", "ASSUME_ROLE_DURATION", "LEADER_ELECT")},
		{"metrics-v1", Warning, v10,
			"Metrics move to port 8080, and many are renamed or dropped.", "Update scrapers; `joiner convert` rewrites rules and dashboards.", nil},
		{"replicas-need-zones", Warning, v10,
			"The chart's two replicas must run in different zones.", "Add a node in a second zone, run one replica, or relax the spread.",
			given(where(ControllerDeployment, not(is("spec.replicas", "0", "1"))), oneZone)},
		{"api-v1", Warning, v10,
			"v1 moves `kubelet` and `expireAfter`, renames `WhenUnderutilized`, and requires `consolidateAfter` and image terms. Conversion turns `consolidateAfter: Never` into `0s`.",
			"Rewrite manifests with `joiner convert`, and apply the chart's new RBAC.", nil},
		{"termination-waits", Warning, v10,
			"A node is removed only once its instance has ended, which takes longer.", "Lengthen timeouts that wait for it.", nil},

		{"v1beta1-still-stored", Error, v11,
			"v1beta1 is removed, so everything must be stored and applied as v1.", "Let 1.0.6 or later migrate storage, and convert manifests with `joiner convert`.",
			anyOf(where(CRDs, is("status.storedVersions", "v1beta1"), is("spec.group", "karpenter.sh", "karpenter.k8s.aws")), where(NodePools, appliedAsBeta), where(NodeClasses, appliedAsBeta))},
		{"kubelet-annotation", Error, v11,
			"With kubelet settings left in a pool, 1.1 to 1.5 do not start, and later releases lose the settings.",
			"Copy them to the class's `kubelet`, splitting classes where pools differ, then remove the annotation.",
			where(NodePools, either(annotated("compatibility.karpenter.sh/v1beta1-kubelet-conversion"), has("spec.template.spec.kubelet")))},
		{"ubuntu-annotation", Error, v11,
			"A class must no longer carry the annotation that marks it as converted from Ubuntu.", "Apply the class as v1 with the family `AL2`, without the annotation.",
			where(NodeClasses, annotated(ubuntuAnnotation, "karpenter.k8s.aws/v1beta1-ubuntu"))},
		{"class-reference-incomplete", Error, v11,
			"`nodeClassRef` must have `group` and `kind`.", "Set them to `karpenter.k8s.aws` and `EC2NodeClass`.",
			anyOf(where(NodePools, incompleteRef("spec.template.spec.nodeClassRef")), where(NodeClaims, incompleteRef("spec.nodeClassRef")))},
		{"bottlerocket-raid", Error, v11,
			"Bottlerocket below 1.22.0 fails to join with `instanceStorePolicy: RAID0`.", "Move to Bottlerocket 1.22.0 or later.",
			where(NodeClasses, is("spec.instanceStorePolicy", "RAID0"), oldBottlerocket)},
		{"accelerator-names", Warning, v11,
			"The accelerator name `inferentia` splits into `inferentia`, `inferentia2` and `trainium`.", "Select the names that you mean.",
			anyOf(where(NodePools, selectsInferentia), where(Pods, selectsInferentia))},
		{"template-tag-removed", Warning, v11,
			"Launch templates lose the tag `karpenter.k8s.aws/cluster`.", "Make policies and scripts use `eks:eks-cluster-name`.", unseen},
		{"operator-metrics-deprecated", Warning, v11,
			"The generic `operator_` metrics are deprecated.", "Use the metrics of each kind.", inRules("operator_status_condition", "operator_termination")},
		{"metric-reasons-snake-case", Warning, upgradeTo("1.2.0"),
			"Disruption metrics give `reason` in snake case, and the `nodeclass.` controllers merge into `nodeclass`.", "Update rules and dashboards.",
			inRules("karpenter_nodeclaims_disrupted_total", "karpenter_voluntary_disruption_queue_failures_total", "nodeclass.status", "nodeclass.termination")},
		{"reserved-capacity-type", Warning, upgradeTo("1.3.0"),
			"Nodes in reservations get the capacity type `reserved`, which a selector on `on-demand` does not match.", "Allow both types before using reservations.",
			where(Pods, mentions("spec", `"on-demand"`), not(mentions("spec", `"reserved"`)))},
		{"ignored-pods-metric", Warning, upgradeTo("1.3.0"),
			"`karpenter_ignored_pod_count` becomes `karpenter_scheduler_ignored_pods_count`.", "Update rules and dashboards.", inRules("karpenter_ignored_pod_count")},
		{"dry-run-launches", Warning, upgradeTo("1.3.0"),
			"A class is not ready unless dry runs of `ec2:RunInstances` and `ec2:CreateFleet` are allowed.", "Allow them, or from 1.6.2 set `DISABLE_DRY_RUN`.", unseen},
		{"iam-reservations", Warning, upgradeTo("1.3.0"),
			"Using reservations takes `ec2:DescribeCapacityReservations` and launch rights on `capacity-reservation/*`.", "Grant them before a class selects any.",
			denied("ec2:DescribeCapacityReservations")},
		{"open-reservations-unused", Warning, upgradeTo("1.6.0"),
			"Open reservations that no class selects are no longer used, and are still billed.", "Select them in `capacityReservationSelectorTerms`, or cancel them.", unselectedReservations},
		{"iam-list-profiles", Error, upgradeTo("1.7.0"),
			"The controller needs `iam:ListInstanceProfiles`.", "Grant it first.", denied("iam:ListInstanceProfiles")},
		{"profile-path", Warning, upgradeTo("1.7.0"),
			"Instance profiles are made under `/karpenter/`, which a policy on `instance-profile/<cluster>_*` does not cover.", "Widen the policy's resource.",
			where(NodeClasses, has("spec.role"))},
		{"resource-claims-ignored", Warning, upgradeTo("1.7.0"),
			"Pods with ResourceClaims no longer get nodes.", "Give them capacity by other means.", where(Pods, has("spec.resourceClaims"))},
		{"drained-pods-metric", Warning, upgradeTo("1.7.0"),
			"`karpenter_pods_pods_drained_total` becomes `karpenter_pods_drained_total`, and the reason `liveness` becomes `registration_timeout`.", "Update rules and dashboards.",
			inRules("karpenter_pods_pods_drained_total", "liveness")},
		{"iam-policy-split", Warning, upgradeTo("1.9.0"),
			"The CloudFormation template splits its policy into five, and into six from 1.12.", "If you use the template, attach them all.", unseen},
		{"reservation-interruption-rule", Warning, upgradeTo("1.10.0"),
			"Interruptible reservations need an EventBridge rule for `EC2 Capacity Reservation Instance Interruption Warning`.", "Send that event to the queue.",
			where(NodeClasses, has("spec.capacityReservationSelectorTerms"))},
		{"iam-placement-groups", Warning, upgradeTo("1.11.0"),
			"Using placement groups takes `ec2:DescribePlacementGroups` and launch rights on `placement-group/*`.", "Grant them before a class selects one.",
			denied("ec2:DescribePlacementGroups")},
		{"iam-instance-status", Error, upgradeTo("1.12.0"),
			"The controller needs `ec2:DescribeInstanceStatus`, or status checks stay off until it restarts.", "Grant it first.", denied("ec2:DescribeInstanceStatus")},
		{"zonal-shift-prerequisites", Warning, upgradeTo("1.12.0"),
			"With `ENABLE_ZONAL_SHIFT`, start-up fails without `arc-zonal-shift:GetManagedResource` or in a cluster that is not registered for zonal shift.", "Grant the action and register the cluster.",
			where(ControllerDeployment, setting("ENABLE_ZONAL_SHIFT", containing("true")))},
		{"ca-bundle-drift", Warning, upgradeTo("1.12.0"),
			"The CA bundle joins the class's hash. The upgrade may mark nodes as drifted and replace them, and any later change of the bundle does.", "Check the budgets for `Drifted` first.", nil},
		{"status-checks-remove-nodes", Warning, upgradeTo("1.12.2"),
			"A node that fails an EC2 status check is removed regardless of disruption budgets and `do-not-disrupt`.", "Before the upgrade, move protected pods off instances that fail a status check.", nil},
	}
}

var (
	oldProtection     = all(annotated("karpenter.sh/do-not-evict", "karpenter.sh/do-not-consolidate"), not(annotated("karpenter.sh/do-not-disrupt")))
	appliedAsBeta     = is("metadata.managedFields.apiVersion", "karpenter.sh/v1beta1", "karpenter.k8s.aws/v1beta1")
	selectsInferentia = all(mentions("spec", "karpenter.k8s.aws/instance-accelerator-name"), mentions("spec", `"inferentia"`))

	bottlerocketVersion = regexp.MustCompile(`^bottlerocket(?:@|.*-)v?(\d+\.\d+\.\d+)`)
)

// inRules never rules a hazard out, because dashboards are kept elsewhere.
func inRules(texts ...string) probe {
	return anyOf(where(PrometheusRules, mentions("spec", texts...)), unseen)
}

func oldBottlerocket(class Object) bool {
	return slices.ContainsFunc(slices.Concat(class.values("spec", "amiSelectorTerms", "alias"), class.values("status", "amis", "name")), func(value any) bool {
		name, _ := value.(string)
		match := bottlerocketVersion.FindStringSubmatch(name)
		if match == nil {
			return false
		}
		version, err := ParseVersion(match[1])
		return err == nil && below(version, "1.22.0")
	})
}

func misdirectedWebhook(change Change, evidence Evidence) ([]string, bool) {
	controllers, read := evidence(ControllerDeployment)
	if len(controllers) == 0 {
		return nil, read
	}
	const namespace = "spec.conversion.webhook.clientConfig.service.namespace"
	return where(CRDs, has(namespace), not(is(namespace, controllers[0].text("metadata", "namespace"))))(change, evidence)
}

// oneZone finds the nodes that can host the controller, if they all share a zone.
func oneZone(_ Change, evidence Evidence) (affected []string, checked bool) {
	nodes, read := evidence(Nodes)
	zones := map[string]bool{}
	for _, node := range nodes {
		if node.text("metadata", "labels", "karpenter.sh/nodepool") == "" {
			affected, zones[node.text("metadata", "labels", "topology.kubernetes.io/zone")] = append(affected, node.Label), true
		}
	}
	if len(zones) > 1 {
		return nil, read
	}
	return affected, read
}

// unselectedReservations leaves out those that a class has resolved, or names by id.
func unselectedReservations(change Change, evidence Evidence) ([]string, bool) {
	classes, _ := evidence(NodeClasses)
	return where(OpenReservations, func(reservation Object) bool {
		return !slices.ContainsFunc(classes, either(is("status.capacityReservations.id", reservation.Label), is("spec.capacityReservationSelectorTerms.id", reservation.Label)))
	})(change, evidence)
}
