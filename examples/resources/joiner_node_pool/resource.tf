resource "joiner_node_pool" "web" {
  cluster_name = "production"
  name         = "web"
  limits       = { cpu = "1000" }

  template = {
    node_class = "default"
    labels     = { team = "web" }
    requirements = [
      { key = "kubernetes.io/arch", operator = "In", values = ["amd64", "arm64"] },
      { key = "karpenter.sh/capacity-type", operator = "In", values = ["spot", "on-demand"] },
    ]
  }

  disruption = {
    consolidate_after = "5m"
    budgets = [
      { nodes = "10%" },
      { nodes = "0", reasons = ["Underutilized"], schedule = "0 8 * * mon-fri", duration = "10h" },
    ]
  }
}
