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
    default = {
      block_device_mappings = [{ device_name = "/dev/xvda", ebs = { volume_size = "80Gi", volume_type = "gp3", encrypted = true } }]
    }
  }

  node_pools = {
    default = { limits = { cpu = "200" } }

    batch = {
      limits = { cpu = "1000" }
      template = {
        taints = [{ key = "batch", effect = "NoSchedule" }]
        requirements = [
          { key = "karpenter.sh/capacity-type", operator = "In", values = ["spot", "on-demand"] },
          { key = "kubernetes.io/arch", operator = "In", values = ["amd64", "arm64"] },
        ]
      }
    }
  }
}
