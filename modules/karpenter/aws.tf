resource "joiner_node_role" "this" {
  count = local.count

  cluster_name                 = var.cluster_name
  adopt                        = var.adopt ? true : null
  existing_role_arn            = local.node_role.existing_role_arn
  name                         = local.node_role.name
  path                         = local.node_role.path
  description                  = local.node_role.description
  max_session_duration         = local.node_role.max_session_duration
  permissions_boundary_arn     = local.node_role.permissions_boundary_arn
  additional_policy_arns       = local.node_role.additional_policy_arns
  additional_trust_policy_json = local.node_role.additional_trust_policy_json
  exclusive_policies           = local.node_role.exclusive_policies
  attach_cni_policy            = local.node_role.attach_cni_policy
  attach_ssm_policy            = local.node_role.attach_ssm_policy
  create_instance_profile      = local.node_role.create_instance_profile
  create_access_entry          = local.node_role.create_access_entry
  access_entry_type            = local.node_role.access_entry_type
  tags                         = merge(var.tags, local.node_role.tags)
}

resource "joiner_interruption_queue" "this" {
  count = local.interruption_queue.enabled ? local.count : 0

  cluster_name                      = var.cluster_name
  adopt                             = var.adopt ? true : null
  name                              = local.interruption_queue.name
  rule_name_prefix                  = local.interruption_queue.rule_name_prefix
  kms_key_arn                       = local.interruption_queue.kms_key_arn
  kms_data_key_reuse_period_seconds = local.interruption_queue.kms_data_key_reuse_period_seconds
  sqs_managed_sse_enabled           = local.interruption_queue.sqs_managed_sse_enabled
  additional_policy_json            = local.interruption_queue.additional_policy_json
  tags                              = merge(var.tags, local.interruption_queue.tags)
}

resource "joiner_controller_role" "this" {
  count = local.count

  cluster_name                    = var.cluster_name
  adopt                           = var.adopt ? true : null
  existing_role_arn               = local.controller_role.existing_role_arn
  name                            = local.controller_role.name
  path                            = local.controller_role.path
  description                     = local.controller_role.description
  max_session_duration            = local.controller_role.max_session_duration
  permissions_boundary_arn        = local.controller_role.permissions_boundary_arn
  additional_policy_arns          = local.controller_role.additional_policy_arns
  additional_policy_json          = local.controller_role.additional_policy_json
  additional_trust_policy_json    = local.controller_role.additional_trust_policy_json
  exclusive_policies              = local.controller_role.exclusive_policies
  inline_policy                   = local.controller_role.inline_policy
  ssm_parameter_arns              = local.controller_role.ssm_parameter_arns
  manage_instance_profiles        = local.controller_role.manage_instance_profiles
  create_pod_identity_association = local.controller_role.create_pod_identity_association
  create_spot_service_linked_role = local.controller_role.create_spot_service_linked_role
  tags                            = merge(var.tags, local.controller_role.tags)

  mode            = local.controller.mode
  identity        = local.controller.identity
  namespace       = local.controller.namespace
  service_account = local.controller.service_account

  node_role_arns                 = setunion(joiner_node_role.this[*].arn, local.controller_role.additional_node_role_arns)
  interruption_queue             = one(joiner_interruption_queue.this[*].name)
  interruption_queue_kms_key_arn = one(joiner_interruption_queue.this[*].kms_key_arn)
}
