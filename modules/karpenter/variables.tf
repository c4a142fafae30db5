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
  description = "Repository that holds the controller's image, without a tag. Unset, the provider publishes the image to ECR itself."
  type        = string
  default     = null

  validation {
    condition     = var.image_repository == null || (can(regex("^[^\\s@]*[^\\s@/]$", var.image_repository)) && !can(regex(":[^/]*$|://", var.image_repository)))
    error_message = "image_repository must be a repository such as registry.example.com/joiner. The tag comes from controller_version, and a digest goes in controller.image_digest."
  }
}

variable "image" {
  description = "Where the provider publishes the controller's image, if image_repository is unset. The fields are those of joiner_controller_image: name, existing_repository_arn, tags and timeouts."
  type        = any
  default     = {}
  nullable    = false

  validation {
    condition     = can(keys(var.image))
    error_message = "image must be an object, such as { name = \"platform/joiner\" }. A repository that already holds the image goes in image_repository."
  }
}

variable "enable_karpenter" {
  description = "Whether the autoscaler is installed. Setting it to false terminates every node that Joiner launched, kills the pods that cannot be evicted, and removes everything but the upgrade guard."
  type        = bool
  default     = true
  nullable    = false
}

variable "takeover" {
  description = "Whether to adopt an installed Karpenter, 0.33 or later, with its nodes. Its pools and classes stay as they are, and the module makes no default ones."
  type        = bool
  default     = false
  nullable    = false
}

variable "cluster_config" {
  description = <<-EOT
    Guards the cluster's upgrades; see joiner_upgrade_guard. version is the Kubernetes version that the cluster should run: give the same value
    to the resource that manages the cluster. auto_upgrade sets EKS's upgrade policy. scheduler_scoring, LeastAllocated or MostAllocated,
    sets how kube-scheduler places every pod; unsetting it or destroying the module leaves the cluster's scoring as it is.
    The other fields are horizon_days and allow_findings, and every field is optional.
    Without cluster_config the guard changes nothing and only warns. While enable_karpenter is false, findings only warn.
  EOT
  type        = any
  default     = null

  validation {
    condition     = var.cluster_config == null || can(keys(var.cluster_config))
    error_message = "cluster_config must be an object, such as { auto_upgrade = false }."
  }
}

variable "controller_version" {
  description = "Release of the controller: an exact version, or a constraint such as \"~> 0.2.0\". If this is not set, the controller is upgraded with the provider, or with image_repository stays at the release that is installed."
  type        = string
  default     = null
}

variable "allow_findings" {
  description = "Ids of the controller's findings that should warn instead of failing the plan. For the upgrade guard's findings, use cluster_config.allow_findings."
  type        = set(string)
  default     = null
}

variable "drain_timeout" {
  description = <<-EOT
    How long the removal of a pool, a class or Joiner may stall before its nodes are terminated by force. That kills the pods on them, even jobs that
    do-not-disrupt or a PodDisruptionBudget protects, and it applies to a rename too. If this is not set, removing a pool or class waits for as long
    as it takes, and removing Joiner kills the remaining pods once the drain has stalled for 5m.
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
  type        = any
  default     = {}
  nullable    = false

  validation {
    condition     = can(keys(var.controller))
    error_message = "controller must be an object, such as { replicas = 2 }."
  }
}

variable "controller_role" {
  description = "The controller's IAM role. The fields are those of joiner_controller_role; additional_node_role_arns lists roles that node classes may use besides the module's."
  type        = any
  default     = {}
  nullable    = false

  validation {
    condition     = can(keys(var.controller_role))
    error_message = "controller_role must be an object, such as { path = \"/joiner/\" }."
  }
}

variable "node_role" {
  description = "The nodes' IAM role, instance profile and access entry. The fields are those of joiner_node_role."
  type        = any
  default     = {}
  nullable    = false

  validation {
    condition     = can(keys(var.node_role))
    error_message = "node_role must be an object, such as { path = \"/joiner/\" }."
  }
}

variable "interruption_queue" {
  description = "The queue for spot interruptions and maintenance notices. The fields are those of joiner_interruption_queue; enabled = false does without one."
  type        = any
  default     = {}
  nullable    = false

  validation {
    condition     = can(keys(var.interruption_queue))
    error_message = "interruption_queue must be an object, such as { enabled = false }."
  }
}

variable "pause_disruption" {
  description = "Whether to stop consolidating, replacing and repairing nodes. Empty nodes are then still billed. Pending pods still get nodes, and nodes that EC2 takes back are still drained."
  type        = bool
  default     = false
  nullable    = false
}
