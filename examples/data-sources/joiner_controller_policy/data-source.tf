data "joiner_controller_policy" "this" {
  cluster_name       = "production"
  node_role_arns     = ["arn:aws:iam::111122223333:role/nodes"]
  interruption_queue = "Joiner-production"
}

# Make a managed policy of each document, and attach them all to the controller's role.
output "documents" {
  value = data.joiner_controller_policy.this.documents
}
