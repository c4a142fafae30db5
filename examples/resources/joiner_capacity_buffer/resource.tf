# Room for a fifth more pods than the Deployment has.
resource "joiner_capacity_buffer" "web" {
  cluster_name = "production"
  namespace    = "shop"
  name         = "web"
  scalable_ref = { api_group = "apps", kind = "Deployment", name = "web" }
  percentage   = 20
}
