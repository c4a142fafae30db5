variable "node_classes" {
  description = <<-EOT
    Node classes by name, with the fields of joiner_node_class. Left out of a class, the image is the latest AL2023, the role is
    the module's, and subnets and security groups are those tagged karpenter.sh/discovery = cluster_name. Unset, there is one
    class named default, or none with takeover. {} makes none.
  EOT
  type        = any
  default     = null

  validation {
    condition     = var.node_classes == null || can([for name in keys(var.node_classes) : keys(var.node_classes[name])])
    error_message = "node_classes must map names to objects. A node class cannot be null: write {} for one with the defaults, or leave its name out."
  }
}

variable "node_pools" {
  description = <<-EOT
    Node pools by name, with the fields of joiner_node_pool. Left out of a pool, the class is "default" and the requirements are
    on-demand amd64 Linux instances of the c, m and r categories, generation 3 or later. A pool's own requirements replace all of those,
    so one that names no capacity type launches spot. Unset, there is one pool named default,
    which stops at 1,000 CPUs, or none with takeover. {} makes none.
  EOT
  type        = any
  default     = null

  validation {
    condition     = var.node_pools == null || can([for name in keys(var.node_pools) : keys(var.node_pools[name])])
    error_message = "node_pools must map names to objects. A node pool cannot be null: write {} for one with the defaults, or leave its name out."
  }
}

variable "max_replaced_nodes" {
  description = <<-EOT
    The most nodes that one change may replace before the plan fails. It counts an edit, rename or removal of a pool or class, a change of
    the controller, and a change of cluster_config.version. A pool or class may have its own limit. If this is not set, the plan only warns.
  EOT
  type        = number
  default     = null
}

variable "deletion_protection" {
  description = <<-EOT
    Whether Terraform refuses to remove a pool that runs workloads. That covers removing the pool, its class or the CRDs, a destroy and
    enable_karpenter = false, from any state. It does not stop kubectl delete. A pool may have its own setting.
  EOT
  type        = bool
  default     = null
}
