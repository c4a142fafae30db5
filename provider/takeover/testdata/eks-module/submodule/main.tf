# A stand-in for the karpenter submodule of terraform-aws-eks 21.19, with its default names. The addresses of the node
# role, its attachments and its access entry are the submodule's, because the migration moves them.

variable "cluster_name" { type = string }
variable "node_iam_role_additional_policies" { type = map(string) }

output "node_iam_role_arn" { value = aws_iam_role.node[0].arn }
output "node_iam_role_name" { value = aws_iam_role.node[0].name }
output "queue_name" { value = aws_sqs_queue.notices.name }

locals {
  version = "2012-10-17"
}

resource "aws_iam_role" "node" {
  count = 1

  name_prefix           = "Karpenter-${var.cluster_name}-"
  force_detach_policies = true
  assume_role_policy = jsonencode({
    Version   = local.version
    Statement = [{ Sid = "EKSNodeAssumeRole", Effect = "Allow", Action = "sts:AssumeRole", Principal = { Service = "ec2.amazonaws.com" } }]
  })
}

resource "aws_iam_role_policy_attachment" "node" {
  for_each = toset(["AmazonEC2ContainerRegistryPullOnly", "AmazonEKSWorkerNodePolicy", "AmazonEKS_CNI_Policy"])

  role       = aws_iam_role.node[0].name
  policy_arn = "arn:aws:iam::aws:policy/${each.key}"
}

resource "aws_iam_role_policy_attachment" "node_additional" {
  for_each = var.node_iam_role_additional_policies

  role       = aws_iam_role.node[0].name
  policy_arn = each.value
}

resource "aws_eks_access_entry" "node" {
  count = 1

  cluster_name  = var.cluster_name
  principal_arn = aws_iam_role.node[0].arn
  type          = "EC2_LINUX"
}

resource "aws_iam_role" "pods" {
  name_prefix = "KarpenterController-"
  assume_role_policy = jsonencode({
    Version   = local.version
    Statement = [{ Effect = "Allow", Action = ["sts:AssumeRole", "sts:TagSession"], Principal = { Service = "pods.eks.amazonaws.com" } }]
  })
}

resource "aws_iam_policy" "pods" {
  name_prefix = "KarpenterController-"
  policy = jsonencode({
    Version   = local.version
    Statement = [{ Effect = "Allow", Action = ["ec2:*", "eks:DescribeCluster", "iam:*", "pricing:GetProducts", "sqs:*", "ssm:GetParameter"], Resource = "*" }]
  })
}

resource "aws_iam_role_policy_attachment" "pods" {
  role       = aws_iam_role.pods.name
  policy_arn = aws_iam_policy.pods.arn
}

resource "aws_eks_pod_identity_association" "pods" {
  cluster_name    = var.cluster_name
  namespace       = "kube-system"
  service_account = "karpenter"
  role_arn        = aws_iam_role.pods.arn
}

resource "aws_sqs_queue" "notices" {
  name = "Karpenter-${var.cluster_name}"
}

resource "aws_cloudwatch_event_rule" "notices" {
  for_each = { SpotInterrupt = "EC2 Spot Instance Interruption Warning", InstanceStateChange = "EC2 Instance State-change Notification" }

  name_prefix   = "Karpenter${each.key}-"
  event_pattern = jsonencode({ source = ["aws.ec2"], detail-type = [each.value] })
}

resource "aws_cloudwatch_event_target" "notices" {
  for_each = aws_cloudwatch_event_rule.notices

  rule = each.value.name
  arn  = aws_sqs_queue.notices.arn
}
