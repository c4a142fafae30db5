resource "joiner_interruption_queue" "this" {
  cluster_name = "production"
}
