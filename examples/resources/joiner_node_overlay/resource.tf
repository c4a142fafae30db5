resource "joiner_node_overlay" "savings_plan" {
  cluster_name     = "production"
  name             = "savings-plan"
  price_adjustment = "-28%"

  requirements = [
    { key = "karpenter.k8s.aws/instance-family", operator = "In", values = ["m7g"] },
    { key = "karpenter.sh/capacity-type", operator = "In", values = ["on-demand"] },
  ]
}
