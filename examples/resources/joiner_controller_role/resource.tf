resource "joiner_node_role" "this" {
  cluster_name = "production"
}

resource "joiner_interruption_queue" "this" {
  cluster_name = "production"
}

resource "joiner_controller_role" "this" {
  cluster_name       = "production"
  node_role_arns     = [joiner_node_role.this.arn]
  interruption_queue = joiner_interruption_queue.this.name
}
