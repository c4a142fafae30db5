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
		"drain_timeout": drainTimeoutAttribute("How long the object's retirement may stall before all its nodes are drained at once. They are terminated " +
			"after as long again, with the pods that a PodDisruptionBudget or `do-not-disrupt` still holds. Unset, nothing is ever forced."),
		maxReplacedNodes: maxReplacedNodesAttribute(),
		adopt: schema.BoolAttribute{
			Optional:            true,
			MarkdownDescription: "Take over an existing object of this name, whoever made it. It has no effect once the resource is in the state. Default: `false`.",
		},
		handOver: schema.BoolAttribute{
			Optional: true,
			MarkdownDescription: "Leave the object, as it is, to another tool such as Argo CD or Flux. Terraform gives up its fields, and no longer reads, " +
				"changes or removes it. Unset this to take the object back. Default: `false`.",
		},
	}
	if r.kind == nodePoolKind {
		attributes[deletionProtection] = schema.BoolAttribute{
			Optional: true,
			MarkdownDescription: "Refuse to remove the pool, its class or Joiner, from any Terraform state, while the pool's nodes run pods other than DaemonSets'. " +
				"It is kept on the object, as the annotation `joiner.dev/deletion-protection`. Apply `false` before the removal. It does not bind kubectl. Default: `false`.",
		}
	}
	return attributes
}
