# These take the place of the karpenter submodule of terraform-aws-eks. They keep what the running nodes need, which is
# their role, its policies and its access entry. Give Joiner's module aws_eks_access_entry.node.principal_arn as its
# node_role.existing_role_arn, so that a destroy removes the nodes first.

variable "cluster_name" {
  description = "Name of the EKS cluster."
  type        = string
}

variable "node_role_name" {
  description = "The submodule's output node_iam_role_name, in full. Any other name replaces the role."
  type        = string
}

variable "node_additional_policies" {
  description = "The submodule's argument node_iam_role_additional_policies."
  type        = map(string)
  default     = {}
}

resource "aws_iam_role" "node" {
  name                  = var.node_role_name
  force_detach_policies = true

  assume_role_policy = jsonencode({
    Version   = "2012-10-17"
    Statement = [{ Sid = "EKSNodeAssumeRole", Effect = "Allow", Action = "sts:AssumeRole", Principal = { Service = "ec2.amazonaws.com" } }]
  })
}

resource "aws_iam_role_policy_attachment" "node" {
  # These are the keys that `terraform state list` shows for aws_iam_role_policy_attachment.node.
  for_each = toset(["AmazonEKSWorkerNodePolicy", "AmazonEC2ContainerRegistryPullOnly", "AmazonEKS_CNI_Policy"])

  role       = aws_iam_role.node.name
  policy_arn = "arn:aws:iam::aws:policy/${each.key}"
}

resource "aws_iam_role_policy_attachment" "node_additional" {
  for_each = var.node_additional_policies

  role       = aws_iam_role.node.name
  policy_arn = each.value
}

resource "aws_eks_access_entry" "node" {
  cluster_name  = var.cluster_name
  principal_arn = aws_iam_role.node.arn
  type          = "EC2_LINUX"

  depends_on = [aws_iam_role_policy_attachment.node, aws_iam_role_policy_attachment.node_additional]
}

moved {
  from = module.karpenter.aws_iam_role.node[0]
  to   = aws_iam_role.node
}

moved {
  from = module.karpenter.aws_iam_role_policy_attachment.node
  to   = aws_iam_role_policy_attachment.node
}

moved {
  from = module.karpenter.aws_iam_role_policy_attachment.node_additional
  to   = aws_iam_role_policy_attachment.node_additional
}

moved {
  from = module.karpenter.aws_eks_access_entry.node[0]
  to   = aws_eks_access_entry.node
}
