output "steps" {
  description = "Karpenter to 1.15.0, then Kubernetes to 1.36 and 1.37."
  value       = provider::joiner::karpenter_upgrade_path("1.9.0", "1.35", "1.37")[*].description
}
