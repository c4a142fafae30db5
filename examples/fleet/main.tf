# Several clusters of one region, with one provider block. Upgrade them one at a time by editing the map.

terraform {
  required_providers {
    joiner = { source = "terraform.local/joiner/joiner" }
  }
}

variable "clusters" {
  description = "The EKS clusters, by name."
  type = map(object({
    kubernetes_version = string
    controller_version = optional(string)
    cpu_limit          = optional(number, 1000)
  }))
}

module "karpenter" {
  source   = "../../modules/karpenter"
  for_each = var.clusters

  cluster_name       = each.key
  controller_version = each.value.controller_version
  cluster_config     = { version = each.value.kubernetes_version, auto_upgrade = false }
  node_pools         = { default = { limits = { cpu = tostring(each.value.cpu_limit) } } }
}

output "next_forced_upgrades" {
  value = { for name, cluster in module.karpenter : name => cluster.next_forced_upgrade }
}
