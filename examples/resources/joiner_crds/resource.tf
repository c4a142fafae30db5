resource "joiner_node_role" "this" {
  cluster_name = "production"
}

resource "joiner_crds" "this" {
  cluster_name  = "production"
  drain_timeout = "15m"

  # Destroying the CRDs drains the last nodes, which need their role until then.
  depends_on = [joiner_node_role.this]
}
