resource "joiner_controller" "this" {
  count = local.count

  cluster_name     = var.cluster_name
  image_repository = coalesce(one(joiner_controller_image.this[*].repository_url), var.image_repository)
  version          = local.controller_version
  allow_findings   = var.allow_findings
  takeover         = var.takeover ? true : null
  adopt            = var.adopt ? true : null

  max_replaced_nodes = var.max_replaced_nodes

  crds_version       = joiner_crds.this[0].version
  role_arn           = joiner_controller_role.this[0].arn
  identity           = joiner_controller_role.this[0].identity
  namespace          = joiner_controller_role.this[0].namespace
  service_account    = joiner_controller_role.this[0].service_account
  interruption_queue = one(joiner_interruption_queue.this[*].name)

  image_digest                = local.controller.image_digest
  image_digests               = one(joiner_controller_image.this[*].digests)
  image_architectures         = one(joiner_controller_image.this[*].architectures)
  image_pull_policy           = local.controller.image_pull_policy
  image_pull_secrets          = local.controller.image_pull_secrets
  replicas                    = local.controller.replicas
  resources                   = local.controller.resources
  node_selector               = local.controller.node_selector
  tolerations                 = local.controller.tolerations
  affinity                    = local.controller.affinity
  topology_spread_constraints = local.controller.topology_spread_constraints
  priority_class_name         = local.controller.priority_class_name
  dns_policy                  = local.controller.dns_policy
  host_network                = local.controller.host_network
  env                         = local.controller.env
  secret_env                  = local.controller.secret_env
  labels                      = local.controller.labels
  pod_labels                  = local.controller.pod_labels
  pod_annotations             = local.controller.pod_annotations
  settings                    = var.pause_disruption ? merge(local.controller.settings, { pause_disruption = "true" }) : local.controller.settings
  feature_gates               = local.controller.feature_gates
  price_table                 = local.controller.price_table
  pricing                     = local.controller.pricing
  mode                        = local.controller.mode
  service_monitor             = local.controller.service_monitor
  timeouts                    = local.controller.timeouts

  lifecycle {
    precondition {
      condition     = length(joiner_controller_image.this) > 0 || alltrue([for value in values(local.image) : value == null])
      error_message = "image and image_repository cannot both be set. Keep image to have the provider publish the controller's image, or image_repository to use an image that is published already."
    }
  }
}
