terraform {
  required_providers {
    joiner = { source = "terraform.local/joiner/joiner" }
  }
}

variable "cluster_name" {
  description = "Name of the EKS cluster."
  type        = string
  default     = "sandbox"
}

variable "cluster_config" {
  description = "The version that the cluster should run, and whether EKS may upgrade it when standard support ends."
  type        = object({ version = string, auto_upgrade = bool })
  default     = { version = "1.33", auto_upgrade = true }
}

variable "enable_karpenter" {
  description = "Whether autoscaling should be running."
  type        = bool
  default     = true
}

variable "use_joiner" {
  description = "Whether Joiner does the autoscaling, in place of the Karpenter that Helm installed."
  type        = bool
  default     = false
}

# By itself, the guard watches a Karpenter that this configuration does not manage.
resource "joiner_upgrade_guard" "this" {
  cluster_name       = var.cluster_name
  kubernetes_version = var.cluster_config.version
  auto_upgrade       = var.cluster_config.auto_upgrade
  enforce            = var.enable_karpenter
}

module "karpenter" {
  source = "../../modules/karpenter"

  cluster_name     = var.cluster_name
  enable_karpenter = var.enable_karpenter && var.use_joiner
}
