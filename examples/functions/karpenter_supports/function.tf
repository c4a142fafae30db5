variable "karpenter_version" {
  description = "The version of the Helm chart."
  type        = string
  default     = "1.15.4"

  validation {
    condition     = provider::joiner::karpenter_supports(var.karpenter_version, "1.37")
    error_message = "This release of Karpenter is not known to run on Kubernetes 1.37."
  }
}
