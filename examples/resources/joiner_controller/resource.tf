resource "joiner_crds" "this" {
  cluster_name = "production"
}

resource "joiner_controller_role" "this" {
  cluster_name = "production"
}

resource "joiner_controller" "this" {
  cluster_name     = "production"
  image_repository = "registry.example.com/joiner"
  version          = "~> 0.2.0"

  # These references make the CRDs and the role move before the controller.
  crds_version = joiner_crds.this.version
  role_arn     = joiner_controller_role.this.arn

  node_selector = { "eks.amazonaws.com/nodegroup" = "system" }
  resources = {
    requests = { cpu = "1", memory = "1Gi" }
    limits   = { memory = "1Gi" }
  }
  settings      = { batch_max_duration = "20s" }
  feature_gates = { SpotToSpotConsolidation = true }
}
