package provider

import (
	"context"
	"maps"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework-validators/int64validator"
	"github.com/hashicorp/terraform-plugin-framework-validators/listvalidator"
	"github.com/hashicorp/terraform-plugin-framework-validators/mapvalidator"
	"github.com/hashicorp/terraform-plugin-framework-validators/setvalidator"
	"github.com/hashicorp/terraform-plugin-framework-validators/stringvalidator"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/int64default"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-framework/types"
	quantity "k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/validation"

	"joiner.dev/joiner/internal/compat"
	"joiner.dev/joiner/internal/price"
	"joiner.dev/joiner/provider/image"
	"joiner.dev/joiner/provider/infra"
	"joiner.dev/joiner/provider/install"
)

func (*controllerResource) Schema(ctx context.Context, _ resource.SchemaRequest, resp *resource.SchemaResponse) {
	attributes := map[string]schema.Attribute{
		"id":           importIDAttribute("<cluster_name>"),
		"cluster_name": clusterNameAttribute(),
		"drift":        clusterDriftAttribute(),
		"timeouts":     clusterTimeoutsAttribute(ctx),

		adopt:            adoptAttribute(),
		maxReplacedNodes: maxReplacedNodesAttribute(),
	}
	for _, group := range []map[string]schema.Attribute{releaseAttributes(), behaviourAttributes(), observingAttributes(), podAttributes()} {
		maps.Copy(attributes, group)
	}
	resp.Schema = schema.Schema{
		MarkdownDescription: "The controller: its Deployment, service account, RBAC, Service and PodDisruptionBudget. " +
			"The plan fails if the release does not support the cluster's Kubernetes version, or if Karpenter is installed, unless `takeover` is set or `mode` is `observe`. " +
			"A change that does not become ready is rolled back. Changing, replacing or destroying this resource never removes a node.",
		Attributes: attributes,
	}
}

func releaseAttributes() map[string]schema.Attribute {
	digest := matches(`^sha256:[0-9a-f]{64}$`, `must be "sha256:" and 64 hexadecimal digits`)
	return map[string]schema.Attribute{
		"image_repository": schema.StringAttribute{
			Required:            true,
			MarkdownDescription: "Repository of the controller's image, without a tag. The tag is the release's version.",
			Validators: []validator.String{matches(`^([A-Za-z0-9.-]+(:\d+)?/)?[a-z0-9][a-z0-9._-]*(/[a-z0-9][a-z0-9._-]*)*$`,
				"must be a repository without a scheme, tag or digest, such as registry.example.com/joiner; set version and image_digest for those")},
		},
		"version": textOption("The release of the controller to run. An exact version such as `0.2.0` is never upgraded. A constraint such as `~> 0.2.0` resolves at each plan "+
			"to the newest known release that supports the cluster. If this is not set, the provider's own release is installed and then kept, even when the provider is upgraded.",
			parsedBy("a version or a constraint", compat.ParseRequest)),
		"image_digest": textOption("Digest that pins the image. It must be that of the release in `version`, which then cannot be a constraint.",
			digest),
		"image_digests": textMapOption("The digest of each release that the repository holds: `digests` of `joiner_controller_image`. The chosen release runs by its digest, "+
			"a constraint chooses among these, and the plan fails for any other release.", mapvalidator.ValueStringsAre(digest)),
		"image_architectures": schema.MapAttribute{
			Optional: true, ElementType: architecturesType,
			MarkdownDescription: "The architectures of each release's image: `architectures` of `joiner_controller_image`. The pods run only on nodes that the image is for.",
			Validators: []validator.Map{mapvalidator.ValueSetsAre(
				setvalidator.SizeAtLeast(1), setvalidator.ValueStringsAre(stringvalidator.OneOf(image.Architectures()...)),
			)},
		},
		"image_pull_policy": textWithDefault("IfNotPresent", "`IfNotPresent`, `Always` or `Never`.", stringvalidator.OneOf("IfNotPresent", "Always", "Never")),
		"image_pull_secrets": schema.ListAttribute{
			Optional: true, ElementType: types.StringType, MarkdownDescription: "Names of the Secrets with which to pull the image.",
			Validators: []validator.List{listvalidator.UniqueValues(), listvalidator.ValueStringsAre(kubernetesName(validation.IsDNS1123Subdomain))},
		},
		"crds_version": textOption("Set this to the `version` of `joiner_crds`. The CRDs are then upgraded before the controller and destroyed after it, "+
			"and the plan checks that they will be new enough for the release.", parsedBy("a version", compat.ParseVersion)),
		"allow_findings": schema.SetAttribute{
			Optional: true, ElementType: types.StringType,
			MarkdownDescription: "Findings that warn instead of failing the plan: `" + strings.Join(compat.ControllerFindings(), "`, `") + "`.",
			Validators:          []validator.Set{setvalidator.ValueStringsAre(stringvalidator.OneOf(compat.ControllerFindings()...))},
		},
		"resolved_version": computedText("The release that runs."),
		"image":            computedText("The full image reference."),
	}
}

func behaviourAttributes() map[string]schema.Attribute {
	return map[string]schema.Attribute{
		"namespace": textWithDefault(defaultControllerNamespace, "Namespace of the controller. It is created if missing and never deleted. "+
			"A change stops the old controller before the new one starts.", kubernetesName(validation.IsDNS1123Label)),
		"service_account": textWithDefault(defaultServiceAccount, "Name of the service account to create.", kubernetesName(validation.IsDNS1123Subdomain)),
		"identity": textWithDefault(infra.PodIdentity, "How the controller gets its role: `pod_identity`, or `irsa`, which annotates the service account with `role_arn`.",
			stringvalidator.OneOf(infra.PodIdentity, infra.IRSA)),
		"role_arn": textOption("The controller's IAM role. Required with IRSA. A role that Joiner does not manage is checked for the actions that the controller needs.",
			roleARN()),
		"role_id": computedText("IAM's unique id of the role that the pods started with. When the role is replaced, even under the same name, the pods are replaced too."),
		"takeover": schema.BoolAttribute{
			Optional: true,
			MarkdownDescription: "Replace an installed Karpenter. Set it on `joiner_crds` too, and set `crds_version`. " +
				"Joiner first runs as an observer, Karpenter is stopped once that works, and the controller inherits Karpenter's settings. See the guide to migrating.",
		},
		"interruption_queue": textOption("Name of the queue of interruption notices. Without it, nodes are not drained before a spot interruption, and their pods are killed without warning.",
			matches(`^[\w-]{1,80}$`, "must be the name of a queue, not its URL or ARN")),
		"price_table": textOption("Hourly prices that replace those from any other source, for a VPC that cannot reach the pricing API. It is what `joiner prices --spot=false` writes, or JSON such as "+
			"`{\"date\": \"2026-07-06\", \"onDemand\": {\"m5.large\": 0.096}, \"spot\": {\"m5.large\": {\"us-east-1a\": 0.035}}}`, of at most 100,000 bytes.",
			stringvalidator.LengthAtMost(maxVariableBytes), parsedBy("a price table", price.ParseTable)),
		"pricing":  pricingAttribute(),
		"settings": textMapOption("Settings of the controller: `" + strings.Join(settingKeys(), "`, `") + "`."),
		"feature_gates": schema.MapAttribute{
			Optional: true, ElementType: types.BoolType,
			MarkdownDescription: "Feature gates by Karpenter's names, such as `SpotToSpotConsolidation`.",
		},
		"env": schema.MapAttribute{
			Optional: true, Sensitive: true, ElementType: types.StringType,
			MarkdownDescription: "Other environment variables, such as `HTTPS_PROXY`. Anyone who can read the Deployment can read them; `secret_env` is for passwords.",
			Validators:          []validator.Map{mapvalidator.KeysAre(kubernetesName(validation.IsEnvVarName))},
		},
		"secret_env": schema.MapNestedAttribute{
			Optional: true,
			MarkdownDescription: "Environment variables that come from Secrets in the controller's namespace, such as `{ HTTPS_PROXY = { name = \"proxy\", key = \"url\" } }`. " +
				"A pod reads them when it starts.",
			Validators: []validator.Map{mapvalidator.KeysAre(kubernetesName(validation.IsEnvVarName))},
			NestedObject: schema.NestedAttributeObject{Attributes: map[string]schema.Attribute{
				"name": schema.StringAttribute{Required: true, MarkdownDescription: "Name of the Secret.", Validators: []validator.String{kubernetesName(validation.IsDNS1123Subdomain)}},
				"key":  schema.StringAttribute{Required: true, MarkdownDescription: "Key within the Secret.", Validators: []validator.String{kubernetesName(validation.IsConfigMapKey)}},
			}},
		},
		"inherited": inheritedAttribute(),
	}
}

func labelValidators() []validator.Map {
	return []validator.Map{
		mapvalidator.KeysAre(kubernetesName(validation.IsQualifiedName), stringvalidator.NoneOf(install.ReservedLabels()...)),
		mapvalidator.ValueStringsAre(kubernetesName(validation.IsValidLabelValue)),
	}
}

func podAttributes() map[string]schema.Attribute {
	labels := labelValidators()
	quantities := []validator.Map{
		mapvalidator.KeysAre(stringvalidator.OneOf("cpu", "memory", "ephemeral-storage")),
		mapvalidator.ValueStringsAre(parsedBy(`a quantity such as "500m" or "1Gi"`, quantity.ParseQuantity)),
	}
	return map[string]schema.Attribute{
		"replicas": schema.Int64Attribute{
			Optional: true, Computed: true, Default: int64default.StaticInt64(2),
			MarkdownDescription: "Number of pods, each on a node of its own. One leads and the others stand by. With `0` the nodes keep running, but none is launched or drained. Default: `2`.",
			Validators:          []validator.Int64{int64validator.Between(0, 100)},
		},
		"resources": schema.SingleNestedAttribute{
			Optional: true, MarkdownDescription: "The container's resources. CPU or memory that has neither a request nor a limit gets a request of `250m` or `320Mi`, which suits up to about 500 nodes.",
			Attributes: map[string]schema.Attribute{
				"requests": textMapOption("Requests, such as `{ cpu = \"1\", memory = \"1Gi\" }`.", quantities...),
				"limits":   textMapOption("Limits. The memory limit also sets Go's soft limit.", quantities...),
			},
		},
		"node_selector": textMapOption("Labels that the controller's nodes must have, besides `kubernetes.io/os=linux`.", labels...),
		"tolerations": schema.ListNestedAttribute{
			Optional: true, MarkdownDescription: "Tolerations. They replace the default, which tolerates `CriticalAddonsOnly`.",
			NestedObject: schema.NestedAttributeObject{Attributes: map[string]schema.Attribute{
				"key":                textOption("The taint's key. Unset, with `Exists`, it matches every taint."),
				"operator":           textOption("`Equal`, the default, or `Exists`.", stringvalidator.OneOf("Equal", "Exists")),
				"value":              textOption("The taint's value, for `Equal`."),
				"effect":             textOption("The taint's effect. Unset, it matches all.", stringvalidator.OneOf("NoSchedule", "PreferNoSchedule", "NoExecute")),
				"toleration_seconds": schema.Int64Attribute{Optional: true, MarkdownDescription: "How long a pod stays on a node with a `NoExecute` taint."},
			}},
		},
		"affinity": textOption("A pod's `affinity`, as JSON or YAML. Unless it has a required node affinity, the controller keeps off Joiner's own nodes; "+
			"unless it has a pod anti-affinity, replicas keep apart.", parsedBy("a pod's affinity", parseAffinity)),
		"topology_spread_constraints": textOption("A pod's `topologySpreadConstraints`, as JSON or YAML. A constraint without a selector selects the controller. "+
			"They replace the default, which spreads replicas over zones; `[]` removes it.", parsedBy("a list of topology spread constraints", parseSpread)),
		"priority_class_name": textWithDefault("system-cluster-critical", "Priority class of the pods."),
		"dns_policy": textWithDefault("Default", "`Default` uses the VPC's DNS, so the controller starts before CoreDNS has a node. The others are `ClusterFirst` and `ClusterFirstWithHostNet`.",
			stringvalidator.OneOf("Default", "ClusterFirst", "ClusterFirstWithHostNet")),
		"host_network":    schema.BoolAttribute{Optional: true, MarkdownDescription: "Whether the pods use their node's network. Default: `false`."},
		"labels":          textMapOption("Labels of every object and pod.", labels...),
		"pod_labels":      textMapOption("Labels of the pods only.", labels...),
		"pod_annotations": textMapOption("Annotations of the pods.", mapvalidator.KeysAre(kubernetesName(validation.IsQualifiedName))),
	}
}

func observingAttributes() map[string]schema.Attribute {
	return map[string]schema.Attribute{
		"mode": textWithDefault("active", "`active` or `observe`. With `observe` the controller logs what it would do and serves metrics, but launches and drains no node, "+
			"so pending pods get none from it. Use that to stop Joiner, or to try it beside Karpenter 1.0 or later under a `service_account` of its own. An observer has read-only RBAC and at most one replica.",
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
