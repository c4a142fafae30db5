module "karpenter" {
  source           = "./modules/karpenter"
  cluster_name     = "sandbox"
  image_repository = "registry.example.com/joiner"

  node_pools = {
    default = {
      disruption = { consolidate_after = "10s", budgets = [{ nodes = "100%" }] }
      template = {
        requirements = [
          { key = "karpenter.sh/capacity-type", operator = "In", values = ["spot", "on-demand"] },
          { key = "karpenter.k8s.aws/instance-category", operator = "In", values = ["c", "m", "r"] },
        ]
      }
    }
  }
}
