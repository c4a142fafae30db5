# Created top to bottom and destroyed bottom to top: pools and classes go while the controller can
# still drain their nodes, and the node role outlives every node.

locals {
  count = var.enable_karpenter ? 1 : 0
}

resource "joiner_node_role" "this" {
  count = local.count

  cluster_name                 = var.cluster_name
  existing_role_arn            = var.node_role.existing_role_arn
  name                         = var.node_role.name
  path                         = var.node_role.path
  description                  = var.node_role.description
  max_session_duration         = var.node_role.max_session_duration
  permissions_boundary_arn     = var.node_role.permissions_boundary_arn
  additional_policy_arns       = var.node_role.additional_policy_arns
  additional_trust_policy_json = var.node_role.additional_trust_policy_json
  exclusive_policies           = var.node_role.exclusive_policies
  attach_cni_policy            = var.node_role.attach_cni_policy
  attach_ssm_policy            = var.node_role.attach_ssm_policy
  create_instance_profile      = var.node_role.create_instance_profile
  create_access_entry          = var.node_role.create_access_entry
  access_entry_type            = var.node_role.access_entry_type
  tags                         = merge(var.tags, var.node_role.tags)
}

resource "joiner_interruption_queue" "this" {
  count = var.interruption_queue.enabled ? local.count : 0

  cluster_name                      = var.cluster_name
  name                              = var.interruption_queue.name
  rule_name_prefix                  = var.interruption_queue.rule_name_prefix
  kms_key_arn                       = var.interruption_queue.kms_key_arn
  kms_data_key_reuse_period_seconds = var.interruption_queue.kms_data_key_reuse_period_seconds
  sqs_managed_sse_enabled           = var.interruption_queue.sqs_managed_sse_enabled
  additional_policy_json            = var.interruption_queue.additional_policy_json
  tags                              = merge(var.tags, var.interruption_queue.tags)
}

resource "joiner_controller_role" "this" {
  count = local.count

  cluster_name                    = var.cluster_name
  existing_role_arn               = var.controller_role.existing_role_arn
  name                            = var.controller_role.name
  path                            = var.controller_role.path
  description                     = var.controller_role.description
  max_session_duration            = var.controller_role.max_session_duration
  permissions_boundary_arn        = var.controller_role.permissions_boundary_arn
  additional_policy_arns          = var.controller_role.additional_policy_arns
  additional_policy_json          = var.controller_role.additional_policy_json
  additional_trust_policy_json    = var.controller_role.additional_trust_policy_json
  exclusive_policies              = var.controller_role.exclusive_policies
  inline_policy                   = var.controller_role.inline_policy
  ssm_parameter_arns              = var.controller_role.ssm_parameter_arns
  manage_instance_profiles        = var.controller_role.manage_instance_profiles
  create_pod_identity_association = var.controller_role.create_pod_identity_association
  create_spot_service_linked_role = var.controller_role.create_spot_service_linked_role
  tags                            = merge(var.tags, var.controller_role.tags)

  identity        = var.controller.identity
  namespace       = var.controller.namespace
  service_account = var.controller.service_account

  node_role_arns                 = setunion(joiner_node_role.this[*].arn, var.controller_role.additional_node_role_arns)
  interruption_queue             = one(joiner_interruption_queue.this[*].name)
  interruption_queue_kms_key_arn = one(joiner_interruption_queue.this[*].kms_key_arn)
}

resource "joiner_crds" "this" {
  count = local.count

  cluster_name  = var.cluster_name
  drain_timeout = var.drain_timeout

  takeover            = var.takeover ? true : null
  controller_role_arn = var.takeover ? joiner_controller_role.this[0].arn : null

  # Destroying the CRDs removes the last nodes, those of pools made with kubectl. And a role that
  # cannot be made should stop the apply before anything in the cluster has changed.
  depends_on = [joiner_node_role.this, joiner_controller_role.this]
}

resource "joiner_controller" "this" {
  count = local.count

  cluster_name     = var.cluster_name
  image_repository = var.image_repository
  version          = var.controller_version
  allow_findings   = var.allow_findings
  takeover         = var.takeover ? true : null

  max_replaced_nodes = var.max_replaced_nodes

  crds_version       = joiner_crds.this[0].version
  role_arn           = joiner_controller_role.this[0].arn
  identity           = joiner_controller_role.this[0].identity
  namespace          = joiner_controller_role.this[0].namespace
  service_account    = joiner_controller_role.this[0].service_account
  interruption_queue = one(joiner_interruption_queue.this[*].name)

  image_digest                = var.controller.image_digest
  image_pull_policy           = var.controller.image_pull_policy
  image_pull_secrets          = var.controller.image_pull_secrets
  replicas                    = var.controller.replicas
  resources                   = var.controller.resources
  node_selector               = var.controller.node_selector
  tolerations                 = var.controller.tolerations
  affinity                    = var.controller.affinity
  topology_spread_constraints = var.controller.topology_spread_constraints
  priority_class_name         = var.controller.priority_class_name
  dns_policy                  = var.controller.dns_policy
  host_network                = var.controller.host_network
  env                         = var.controller.env
  labels                      = var.controller.labels
  pod_labels                  = var.controller.pod_labels
  pod_annotations             = var.controller.pod_annotations
  settings                    = var.controller.settings
  feature_gates               = var.controller.feature_gates
  price_table                 = var.controller.price_table
  mode                        = var.controller.mode
  service_monitor             = var.controller.service_monitor
  timeouts                    = var.controller.timeouts
}
