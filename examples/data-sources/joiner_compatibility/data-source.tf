variable "karpenter_version" {
  description = "The version of the Helm chart."
  type        = string
}

# What would go wrong if the running Karpenter were upgraded to that version?
data "joiner_compatibility" "upgrade" {
  cluster_name              = "production"
  target_controller_version = var.karpenter_version
}

output "karpenter_version" {
  description = "The version to give the chart, once it is safe."
  value       = var.karpenter_version

  precondition {
    condition = data.joiner_compatibility.upgrade.compatible
    error_message = join("\n", [
      for finding in data.joiner_compatibility.upgrade.findings : "${finding.summary}. ${finding.remedy}" if finding.severity == "error"
    ])
  }
}

# From versions alone, with no cluster and no credentials.
check "next_kubernetes_version" {
  data "joiner_compatibility" "next" {
    controller_version        = var.karpenter_version
    kubernetes_version        = "1.36"
    target_kubernetes_version = "1.37"
  }

  assert {
    condition     = data.joiner_compatibility.next.compatible
    error_message = join("\n", concat(["Not ready for Kubernetes 1.37."], data.joiner_compatibility.next.upgrade_path[*].description))
  }
}
