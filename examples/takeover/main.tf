terraform {
  required_providers {
    joiner = { source = "terraform.local/joiner/joiner" }
  }
}

variable "cluster_name" {
  description = "Name of the EKS cluster in which Karpenter runs."
  type        = string
}

variable "image_repository" {
  description = "Repository that holds the controller's image."
  type        = string
}

variable "node_role_arn" {
  description = "The role that Karpenter's node classes give their nodes."
  type        = string
}

module "karpenter" {
  source = "../../modules/karpenter"

  cluster_name     = var.cluster_name
  image_repository = var.image_repository
  takeover         = true

  # The nodes keep their role, and the pools and classes stay with whatever applies them now.
  node_role    = { existing_role_arn = var.node_role_arn, create_instance_profile = false, create_access_entry = false }
  node_classes = {}
  node_pools   = {}

  # Karpenter's service account, role and queue are left as they are, for the way back.
  controller = { service_account = "joiner" }
}
