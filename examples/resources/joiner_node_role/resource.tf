resource "joiner_node_role" "this" {
  cluster_name = "production"
}

# A role that is managed elsewhere gets only an instance profile and an access entry.
resource "joiner_node_role" "windows" {
  cluster_name      = "production"
  existing_role_arn = "arn:aws:iam::111122223333:role/windows-nodes"
  access_entry_type = "EC2_WINDOWS"
}
