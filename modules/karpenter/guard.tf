# The guard takes the variables, not the other resources' attributes: were it to depend on them,
# their failed plan would keep it from explaining why.
resource "joiner_upgrade_guard" "this" {
  count = local.cluster_config == null ? 0 : 1

  cluster_name       = var.cluster_name
  kubernetes_version = local.cluster_config.version
  auto_upgrade       = local.cluster_config.auto_upgrade
  horizon_days       = local.cluster_config.horizon_days
  allow_findings     = local.cluster_config.allow_findings

  enforce            = var.enable_karpenter
  controller_version = var.enable_karpenter ? (var.controller_version == null ? "" : var.controller_version) : null
  takeover           = var.enable_karpenter && var.takeover ? true : null
  node_classes       = { for name, class in local.node_classes : name => { ami_selector_terms = class.ami_selector_terms } }
}
