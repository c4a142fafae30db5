package provider

import "github.com/hashicorp/terraform-plugin-framework/resource/schema"

const (
	deletionProtection = "deletion_protection"
	handOver           = "hand_over"
)

// removalAttributes are those that govern how a pool or class comes to Terraform and leaves it.
func (r *objectResource) removalAttributes() map[string]schema.Attribute {
	if r.kind.fleet == nil {
		return nil
	}
	attributes := map[string]schema.Attribute{
		"drain_timeout": drainTimeoutAttribute("Setting this lets a removal or rename **kill pods that `do-not-disrupt` or a PodDisruptionBudget protects**. " +
			"If the removal makes no progress for this long, such as `30m`, all its nodes are drained at once. After the same time again they are terminated, " +
			"with any pods that remain. If this is not set, the removal waits for as long as it takes."),
		maxReplacedNodes: maxReplacedNodesAttribute(),
		adopt: schema.BoolAttribute{
			Optional:            true,
			MarkdownDescription: "Whether to take over an existing object of this name, whoever made it. The configuration overwrites its values, which may replace nodes. It has no effect once the resource is in the state. Default: `false`.",
		},
		handOver: schema.BoolAttribute{
			Optional: true,
			MarkdownDescription: "Whether another tool, such as Argo CD or Flux, manages the object from now on. It stays as it is, and Terraform no longer reads, " +
				"changes or removes it. Unset this to take the object back. Default: `false`.",
		},
	}
	if r.kind == nodePoolKind {
		attributes[deletionProtection] = schema.BoolAttribute{
			Optional: true,
			MarkdownDescription: "Refuse to remove the pool, its class or Joiner, from any Terraform state, while the pool's nodes run pods other than DaemonSets'. " +
				"It is stored as the annotation `joiner.dev/deletion-protection`. To remove the pool, first apply `false`. It does not stop `kubectl delete`. Default: `false`.",
		}
	}
	return attributes
}
