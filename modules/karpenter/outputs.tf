output "next_forced_upgrade" {
  description = "The date from which EKS upgrades the cluster automatically, and the version that it moves to. Null while enable_karpenter is false and there is no cluster_config."
  value       = one([for guard in joiner_upgrade_guard.this : { date = guard.next_forced_upgrade_date, version = guard.next_forced_upgrade_version }])
}

# The rest are null, or empty, while enable_karpenter is false.

output "controller_version" {
  description = "Release of the controller that is installed."
  value       = one(joiner_controller.this[*].resolved_version)
}

output "controller_image" {
  description = "Full reference of the image that the controller runs."
  value       = one(joiner_controller.this[*].image)
}

output "namespace" {
  description = "Namespace of the controller."
  value       = one(joiner_controller.this[*].namespace)
}

output "service_account" {
  description = "Service account of the controller."
  value       = one(joiner_controller.this[*].service_account)
}

output "iam_role_name" {
  description = "Name of the controller's role."
  value       = one(joiner_controller_role.this[*].name)
}

output "iam_role_arn" {
  description = "ARN of the controller's role."
  value       = one(joiner_controller_role.this[*].arn)
}

output "iam_role_unique_id" {
  description = "IAM's unique id of the controller's role."
  value       = one(joiner_controller_role.this[*].unique_id)
}

output "node_iam_role_name" {
  description = "Name of the node role, for the role field of a class made with kubectl."
  value       = one(joiner_node_role.this[*].name)
}

output "node_iam_role_arn" {
  description = "ARN of the node role."
  value       = one(joiner_node_role.this[*].arn)
}

output "node_iam_role_unique_id" {
  description = "IAM's unique id of the node role."
  value       = one(joiner_node_role.this[*].unique_id)
}

output "node_access_entry_arn" {
  description = "ARN of the node role's access entry."
  value       = one(joiner_node_role.this[*].access_entry_arn)
}

output "instance_profile_name" {
  description = "Name of the nodes' instance profile."
  value       = one(joiner_node_role.this[*].instance_profile_name)
}

output "instance_profile_arn" {
  description = "ARN of the nodes' instance profile."
  value       = one(joiner_node_role.this[*].instance_profile_arn)
}

output "queue_name" {
  description = "Name of the interruption queue."
  value       = one(joiner_interruption_queue.this[*].name)
}

output "queue_arn" {
  description = "ARN of the interruption queue."
  value       = one(joiner_interruption_queue.this[*].arn)
}

output "queue_url" {
  description = "URL of the interruption queue."
  value       = one(joiner_interruption_queue.this[*].url)
}

output "event_rule_arns" {
  description = "ARNs of the rules that fill the queue."
  value       = one(joiner_interruption_queue.this[*].rule_arns)
}

output "node_classes" {
  description = "Names of the module's node classes."
  value       = [for object in joiner_node_class.this : object.name]
}

output "node_pools" {
  description = "Names of the module's node pools."
  value       = [for object in joiner_node_pool.this : object.name]
}

output "node_class_resources" {
  description = "The module's node classes, whole, for node_classes of joiner_capacity_plan."
  value       = values(joiner_node_class.this)
  sensitive   = true
}

output "node_pool_resources" {
  description = "The module's node pools, whole, for node_pools of joiner_capacity_plan."
  value       = values(joiner_node_pool.this)
}
