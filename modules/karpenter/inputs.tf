# The object variables, as the resources read them.

locals {
  cluster_config     = var.cluster_config
  controller         = var.controller
  controller_role    = var.controller_role
  node_role          = var.node_role
  interruption_queue = var.interruption_queue

  node_classes = { for name, class in var.node_classes : name => class if var.enable_karpenter }
  node_pools   = { for name, pool in var.node_pools : name => pool if var.enable_karpenter }
}
