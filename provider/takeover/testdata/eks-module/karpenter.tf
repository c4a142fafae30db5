module "karpenter" {
  source = "./submodule"

  cluster_name                      = "sandbox"
  node_iam_role_additional_policies = { ssm = "arn:aws:iam::aws:policy/AmazonSSMManagedInstanceCore" }
}

resource "helm_release" "karpenter" {
  name      = "karpenter"
  namespace = "kube-system"
  chart     = "./chart"
  values    = [file("values.yaml")]

  depends_on = [module.karpenter]
}

output "node_role_name" {
  value = module.karpenter.node_iam_role_name
}
