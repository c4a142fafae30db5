locals {
  # Without cluster_config the guard only reads and warns.
  guard_configured = local.cluster_config != null
}

# The guard takes the variables and the image's release, not the other resources' attributes: were it to depend on them,
# their failed plan would keep it from explaining why.
resource "joiner_upgrade_guard" "this" {
  count = var.enable_karpenter || local.guard_configured ? 1 : 0

  cluster_name       = var.cluster_name
  kubernetes_version = local.guard_configured ? local.cluster_config.version : null
  auto_upgrade       = local.guard_configured ? local.cluster_config.auto_upgrade : null
  scheduler_scoring  = local.guard_configured ? local.cluster_config.scheduler_scoring : null
  horizon_days       = local.guard_configured ? local.cluster_config.horizon_days : null
  allow_findings     = local.guard_configured ? local.cluster_config.allow_findings : null
  max_replaced_nodes = local.guard_configured ? var.max_replaced_nodes : null

  # An index, because a conditional gives its null the type of the classes. That type changes with each class that is added,
  # and Terraform would plan an update that shows no difference.
  node_classes = [{ for name, class in local.node_classes : name => { ami_selector_terms = class.ami_selector_terms } }, null][local.guard_configured ? 0 : 1]

  enforce            = var.enable_karpenter && local.guard_configured
  controller_version = var.enable_karpenter ? (local.controller_version == null ? "" : local.controller_version) : null
  takeover           = var.enable_karpenter && var.takeover ? true : null
}
