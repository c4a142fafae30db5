# GPU pods get spot instances, or on-demand ones when there are none. Run NVIDIA's device plugin as a
# DaemonSet that tolerates the taint: a node counts as started only once it reports its GPUs.

terraform {
  required_providers {
    joiner = { source = "terraform.local/joiner/joiner" }
  }
}

variable "cluster_name" {
  description = "Name of the EKS cluster."
  type        = string
}

module "karpenter" {
  source = "../../modules/karpenter"

  cluster_name = var.cluster_name

  node_classes = {
    default = {}

    # The alias finds the image with NVIDIA's drivers for the types that need it.
    gpu = {
      ami_selector_terms    = [{ alias = "al2023@latest" }]
      block_device_mappings = [{ device_name = "/dev/xvda", ebs = { volume_size = "200Gi", volume_type = "gp3", encrypted = true } }]
    }
  }

  node_pools = {
    default = { limits = { cpu = "200" } }

    gpu = {
      limits = { "nvidia.com/gpu" = "16" }
      # A training job is never moved to save money.
      disruption = { consolidation_policy = "WhenEmpty", consolidate_after = "5m" }
      template = {
        node_class = "gpu"
        taints     = [{ key = "nvidia.com/gpu", effect = "NoSchedule" }]
        requirements = [
          { key = "karpenter.sh/capacity-type", operator = "In", values = ["spot", "on-demand"] },
          { key = "karpenter.k8s.aws/instance-gpu-manufacturer", operator = "In", values = ["nvidia"] },
          { key = "kubernetes.io/arch", operator = "In", values = ["amd64"] },
        ]
      }
    }
  }
}
