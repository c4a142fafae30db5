# A new EKS cluster in existing subnets, and its autoscaler, in one apply.

terraform {
  required_providers {
    aws    = { source = "hashicorp/aws", version = "~> 6.0" }
    joiner = { source = "terraform.local/joiner/joiner" }
  }
}

variable "cluster_name" {
  description = "Name of the EKS cluster."
  type        = string
}

variable "kubernetes_version" {
  description = "Minor version of Kubernetes."
  type        = string
  default     = "1.37"
}

variable "subnet_ids" {
  description = "Subnets in at least two zones, from which nodes can reach AWS and the image."
  type        = set(string)
}

module "karpenter" {
  source = "../../modules/karpenter"

  cluster_name   = aws_eks_cluster.this.name
  cluster_config = { version = var.kubernetes_version, auto_upgrade = false }

  node_classes = {
    default = {
      subnet_selector_terms         = [for id in var.subnet_ids : { id = id }]
      security_group_selector_terms = [{ id = aws_eks_cluster.this.vpc_config[0].cluster_security_group_id }]
    }
  }

  # The controller needs these until its last node has gone.
  depends_on = [aws_eks_node_group.system, aws_eks_addon.pod_identity]
}
