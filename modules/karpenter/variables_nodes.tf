variable "node_classes" {
  description = <<-EOT
    Node classes by name, with the fields of joiner_node_class. Left out of a class, the image is the latest AL2023, the role is
    the module's, and subnets and security groups are those tagged karpenter.sh/discovery = cluster_name. {} makes none.
  EOT
  type = map(object({
    max_replaced_nodes = optional(number)
    hand_over          = optional(bool)

    labels           = optional(map(string))
    annotations      = optional(map(string))
    role             = optional(string)
    instance_profile = optional(string)
    ami_family       = optional(string)
    ami_selector_terms = optional(list(object({
      alias         = optional(string)
      id            = optional(string)
      name          = optional(string)
      owner         = optional(string)
      ssm_parameter = optional(string)
      tags          = optional(map(string))
    })), [{ alias = "al2023@latest" }])
    subnet_selector_terms = optional(list(object({
      id   = optional(string)
      tags = optional(map(string))
    })))
    security_group_selector_terms = optional(list(object({
      id   = optional(string)
      name = optional(string)
      tags = optional(map(string))
    })))
    associate_public_ip_address = optional(bool)
    block_device_mappings = optional(list(object({
      device_name = optional(string)
      root_volume = optional(bool)
      ebs = optional(object({
        delete_on_termination      = optional(bool)
        encrypted                  = optional(bool)
        iops                       = optional(number)
        kms_key_id                 = optional(string)
        snapshot_id                = optional(string)
        throughput                 = optional(number)
        volume_initialization_rate = optional(number)
        volume_size                = optional(string)
        volume_type                = optional(string)
      }))
    })))
    capacity_reservation_selector_terms = optional(list(object({
      id                      = optional(string)
      instance_match_criteria = optional(string)
      owner_id                = optional(string)
      tags                    = optional(map(string))
    })))
    connection_tracking = optional(object({
      tcp_established_timeout = optional(number)
      udp_stream_timeout      = optional(number)
      udp_timeout             = optional(number)
    }))
    context               = optional(string)
    cpu_options           = optional(object({ nested_virtualization = optional(string) }))
    detailed_monitoring   = optional(bool)
    instance_store_policy = optional(string)
    ip_prefix_count       = optional(number)
    kubelet = optional(object({
      cluster_dns                     = optional(list(string))
      cpu_cfs_quota                   = optional(bool)
      eviction_hard                   = optional(map(string))
      eviction_max_pod_grace_period   = optional(number)
      eviction_soft                   = optional(map(string))
      eviction_soft_grace_period      = optional(map(string))
      image_gc_high_threshold_percent = optional(number)
      image_gc_low_threshold_percent  = optional(number)
      kube_reserved                   = optional(map(string))
      max_pods                        = optional(number)
      pods_per_core                   = optional(number)
      system_reserved                 = optional(map(string))
    }))
    metadata_options = optional(object({
      http_endpoint               = optional(string)
      http_protocol_ipv6          = optional(string)
      http_put_response_hop_limit = optional(number)
      http_tokens                 = optional(string)
    }))
    network_interfaces = optional(list(object({
      device_index       = number
      interface_type     = string
      network_card_index = number
    })))
    placement_group_selector = optional(object({
      id   = optional(string)
      name = optional(string)
    }))
    tags      = optional(map(string))
    user_data = optional(string)
    timeouts  = optional(object({ create = optional(string), read = optional(string), update = optional(string), delete = optional(string) }))
  }))
  default  = { default = {} }
  nullable = false

  validation {
    condition     = alltrue([for class in var.node_classes : class != null])
    error_message = "A node class cannot be null. Write {} for one with the defaults, or leave its name out."
  }
}

variable "node_pools" {
  description = <<-EOT
    Node pools by name, with the fields of joiner_node_pool. Left out of a pool, the class is "default" and the requirements are
    on-demand amd64 Linux instances of the c, m and r categories, generation 3 or later. The default pool stops at 1,000 CPUs. {} makes none.
  EOT
  type = map(object({
    max_replaced_nodes  = optional(number)
    deletion_protection = optional(bool)
    hand_over           = optional(bool)

    labels      = optional(map(string))
    annotations = optional(map(string))
    limits      = optional(map(string))
    weight      = optional(number)
    replicas    = optional(number)
    disruption = optional(object({
      consolidate_after    = optional(string)
      consolidation_policy = optional(string)
      budgets = optional(list(object({
        nodes    = string
        reasons  = optional(list(string))
        schedule = optional(string)
        duration = optional(string)
      })))
    }))
    template = optional(object({
      node_class  = optional(string, "default")
      labels      = optional(map(string))
      annotations = optional(map(string))
      requirements = optional(list(object({
        key        = string
        operator   = string
        values     = optional(list(string))
        min_values = optional(number)
        })), [
        { key = "kubernetes.io/arch", operator = "In", values = ["amd64"] },
        { key = "kubernetes.io/os", operator = "In", values = ["linux"] },
        { key = "karpenter.sh/capacity-type", operator = "In", values = ["on-demand"] },
        { key = "karpenter.k8s.aws/instance-category", operator = "In", values = ["c", "m", "r"] },
        { key = "karpenter.k8s.aws/instance-generation", operator = "Gt", values = ["2"] },
      ])
      taints                   = optional(list(object({ key = string, value = optional(string), effect = string })))
      startup_taints           = optional(list(object({ key = string, value = optional(string), effect = string })))
      expire_after             = optional(string)
      termination_grace_period = optional(string)
    }), {})
    timeouts = optional(object({ create = optional(string), read = optional(string), update = optional(string), delete = optional(string) }))
  }))
  default  = { default = { limits = { cpu = "1000" } } }
  nullable = false

  validation {
    condition     = alltrue([for pool in var.node_pools : pool != null])
    error_message = "A node pool cannot be null. Write {} for one with the defaults, or leave its name out."
  }
}

variable "max_replaced_nodes" {
  description = <<-EOT
    The most nodes that one change may replace before the plan fails. It counts an edit, rename or removal of a pool or class, a change of
    the controller, and the roll that a Kubernetes upgrade causes. A pool or class may have its own. Unset, the plan only warns.
  EOT
  type        = number
  default     = null
}

variable "deletion_protection" {
  description = <<-EOT
    Whether to refuse the removal of a pool that runs workloads. It binds every path: removing the pool, its class or the CRDs, a destroy,
    enable_karpenter = false, and another state. A pool may have its own setting.
  EOT
  type        = bool
  default     = null
}
