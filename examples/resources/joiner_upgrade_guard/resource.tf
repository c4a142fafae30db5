variable "kubernetes_version" {
  description = "Give this to the resource that manages the cluster, too."
  type        = string
  default     = "1.37"
}

variable "karpenter_version" {
  description = "Give this to the Helm release, too."
  type        = string
  default     = "1.15.4"
}

resource "joiner_upgrade_guard" "this" {
  cluster_name       = "production"
  kubernetes_version = var.kubernetes_version
  auto_upgrade       = false
  karpenter_version  = var.karpenter_version
}

output "forced_upgrade" {
  value = "${joiner_upgrade_guard.this.next_forced_upgrade_version} from ${joiner_upgrade_guard.this.next_forced_upgrade_date}"
}
