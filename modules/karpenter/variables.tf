variable "cluster_name" {
  description = "Name of the EKS cluster. It may be made in the same apply."
  type        = string
  nullable    = false

  validation {
    condition     = can(regex("^[0-9A-Za-z][0-9A-Za-z_-]{0,99}$", var.cluster_name))
    error_message = "cluster_name must be the name of an EKS cluster, not its ARN: up to 100 letters, digits, hyphens and underscores."
  }
}

variable "image_repository" {
  description = "Repository that holds the controller's image, without a tag."
  type        = string
  nullable    = false

  validation {
    condition     = can(regex("^[^\\s@]*[^\\s@/]$", var.image_repository)) && !can(regex(":[^/]*$|://", var.image_repository))
    error_message = "image_repository must be a repository such as registry.example.com/joiner. The tag comes from controller_version, and a digest goes in controller.image_digest."
  }
}

variable "enable_karpenter" {
  description = "Whether the autoscaler is installed. false drains and removes its nodes and everything else but the upgrade guard; true brings it back."
  type        = bool
  default     = true
  nullable    = false
}

variable "takeover" {
  description = "Whether to adopt an installed Karpenter, 0.33 or later, with its nodes. To keep its pools and classes as they are, also set node_classes and node_pools to {}."
  type        = bool
  default     = false
  nullable    = false
}

variable "cluster_config" {
  description = <<-EOT
    Guards the cluster's upgrades; see joiner_upgrade_guard. version is the Kubernetes version that the cluster should run: give the same value
    to the resource that manages the cluster. auto_upgrade sets EKS's upgrade policy. While enable_karpenter is false, findings only warn.
  EOT
  type = object({
    version        = optional(string)
    auto_upgrade   = optional(bool)
    horizon_days   = optional(number)
    allow_findings = optional(set(string))
  })
  default = null
}

variable "controller_version" {
  description = "Release of the controller: an exact version, or a constraint such as \"~> 0.1\". Unset keeps what is installed."
  type        = string
  default     = null
}

variable "allow_findings" {
  description = "Ids of joiner_controller's findings that should warn instead of failing the plan. The guard's go in cluster_config."
  type        = set(string)
  default     = null
}

variable "drain_timeout" {
  description = <<-EOT
    How long a drain may stall, on a disruption budget for instance, before its nodes are terminated. Set, it forces the removal of a pool, of a class
    and of Joiner itself. Unset, removing a pool or class forces nothing, and removing Joiner terminates nodes once the drain has stalled for 5m.
  EOT
  type        = string
  default     = null

  validation {
    condition     = var.drain_timeout == null || can(timeadd("2000-01-01T00:00:00Z", var.drain_timeout))
    error_message = "drain_timeout must be a duration such as \"90s\" or \"10m\"."
  }
}

variable "tags" {
  description = "Tags for everything that the module makes in AWS, and for the instances of its node classes."
  type        = map(string)
  default     = {}
  nullable    = false
}

variable "controller" {
  description = "The controller's pod, identity and settings. The fields are those of joiner_controller."
  type = object({
    identity           = optional(string)
    namespace          = optional(string)
    service_account    = optional(string)
    image_digest       = optional(string)
    image_pull_policy  = optional(string)
    image_pull_secrets = optional(list(string))
    replicas           = optional(number)
    resources = optional(object({
      requests = optional(map(string))
      limits   = optional(map(string))
    }))
    node_selector = optional(map(string))
    tolerations = optional(list(object({
      key                = optional(string)
      operator           = optional(string)
      value              = optional(string)
      effect             = optional(string)
      toleration_seconds = optional(number)
    })))
    affinity                    = optional(string)
    topology_spread_constraints = optional(string)
    priority_class_name         = optional(string)
    dns_policy                  = optional(string)
    host_network                = optional(bool)
    env                         = optional(map(string))
    secret_env                  = optional(map(object({ name = string, key = string })))
    labels                      = optional(map(string))
    pod_labels                  = optional(map(string))
    pod_annotations             = optional(map(string))
    settings                    = optional(map(string))
    feature_gates               = optional(map(bool))
    price_table                 = optional(string)
    mode                        = optional(string)
    service_monitor             = optional(object({ labels = optional(map(string)), interval = optional(string) }))
    timeouts                    = optional(object({ create = optional(string), read = optional(string), update = optional(string), delete = optional(string) }))
  })
  default  = {}
  nullable = false
}

variable "controller_role" {
  description = "The controller's IAM role. The fields are those of joiner_controller_role; additional_node_role_arns lists roles that node classes may use besides the module's."
  type = object({
    existing_role_arn               = optional(string)
    name                            = optional(string)
    path                            = optional(string)
    description                     = optional(string)
    max_session_duration            = optional(number)
    permissions_boundary_arn        = optional(string)
    additional_policy_arns          = optional(set(string))
    additional_policy_json          = optional(string)
    additional_trust_policy_json    = optional(string)
    additional_node_role_arns       = optional(set(string), [])
    exclusive_policies              = optional(bool)
    inline_policy                   = optional(bool)
    ssm_parameter_arns              = optional(set(string))
    manage_instance_profiles        = optional(bool, true)
    create_pod_identity_association = optional(bool)
    create_spot_service_linked_role = optional(bool)
    tags                            = optional(map(string))
  })
  default  = {}
  nullable = false
}

variable "node_role" {
  description = "The nodes' IAM role, instance profile and access entry. The fields are those of joiner_node_role."
  type = object({
    existing_role_arn            = optional(string)
    name                         = optional(string)
    path                         = optional(string)
    description                  = optional(string)
    max_session_duration         = optional(number)
    permissions_boundary_arn     = optional(string)
    additional_policy_arns       = optional(set(string))
    additional_trust_policy_json = optional(string)
    exclusive_policies           = optional(bool)
    attach_cni_policy            = optional(bool)
    attach_ssm_policy            = optional(bool)
    create_instance_profile      = optional(bool, true)
    create_access_entry          = optional(bool)
    access_entry_type            = optional(string)
    tags                         = optional(map(string))
  })
  default  = {}
  nullable = false
}

variable "interruption_queue" {
  description = "The queue for spot interruptions and maintenance notices. The fields are those of joiner_interruption_queue; enabled = false does without one."
  type = object({
    enabled                           = optional(bool, true)
    name                              = optional(string)
    rule_name_prefix                  = optional(string)
    kms_key_arn                       = optional(string)
    kms_data_key_reuse_period_seconds = optional(number)
    sqs_managed_sse_enabled           = optional(bool)
    additional_policy_json            = optional(string)
    tags                              = optional(map(string))
  })
  default  = {}
  nullable = false
}
