# Created top to bottom and destroyed bottom to top: pools and classes are marked as retiring, the CRDs
# take the nodes with them, and the node role outlives every node.

locals {
  count = var.enable_karpenter ? 1 : 0
}

resource "joiner_crds" "this" {
  count = local.count

  cluster_name  = var.cluster_name
  drain_timeout = var.drain_timeout
  force_destroy = var.force_destroy ? true : null
  adopt         = var.adopt ? true : null

  takeover            = var.takeover ? true : null
  controller_role_arn = var.takeover ? joiner_controller_role.this[0].arn : null

  # Destroying the CRDs removes the nodes. And a role that
  # cannot be made should stop the apply before anything in the cluster has changed.
  depends_on = [joiner_node_role.this, joiner_controller_role.this]
}
