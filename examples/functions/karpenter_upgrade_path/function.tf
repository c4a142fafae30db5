output "steps" {
  description = "Karpenter to 1.6.5, then Kubernetes to 1.32, 1.33 and 1.34."
  value       = provider::joiner::karpenter_upgrade_path("1.1.1", "1.31", "1.34")[*].description
}
