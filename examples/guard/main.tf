# Guards a cluster whose Karpenter is installed with Helm. Nothing is installed in the cluster.

terraform {
  required_providers {
    joiner = { source = "terraform.local/joiner/joiner" }
  }
}

variable "cluster_name" {
  description = "Name of the EKS cluster."
  type        = string
}

variable "kubernetes_version" {
  description = "The cluster's version. Give the output of this name to whatever manages the cluster."
  type        = string
}

variable "karpenter_version" {
  description = "The chart's version. Give the output of this name to the Helm release."
  type        = string
}

resource "joiner_upgrade_guard" "this" {
  cluster_name       = var.cluster_name
  kubernetes_version = var.kubernetes_version
  karpenter_version  = var.karpenter_version
  auto_upgrade       = false
}

# Read through the guard, so that whatever uses them waits for its verdict.
output "kubernetes_version" {
  value = joiner_upgrade_guard.this.kubernetes_version
}

output "karpenter_version" {
  value = joiner_upgrade_guard.this.karpenter_version
}

output "next_forced_upgrade" {
  value = {
    version = joiner_upgrade_guard.this.next_forced_upgrade_version
    date    = joiner_upgrade_guard.this.next_forced_upgrade_date
  }
}
