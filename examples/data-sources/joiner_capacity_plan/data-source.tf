variable "workloads" {
  description = "Kubernetes manifests as YAML, such as the output of helm template."
  type        = string
}

resource "joiner_node_pool" "web" {
  cluster_name = "production"
  name         = "web"
  template = {
    node_class   = "default"
    requirements = [{ key = "karpenter.sh/capacity-type", operator = "In", values = ["on-demand"] }]
  }
}

# A direct reference to the pool, or a condition on the data source itself, would put the read off until apply whenever
# the pool changes. The local and the output keep it in the plan.
locals {
  pools = [joiner_node_pool.web]
}

data "joiner_capacity_plan" "shop" {
  manifests  = [var.workloads]
  node_pools = local.pools
}

output "monthly_cost" {
  value = data.joiner_capacity_plan.shop.monthly_cost

  precondition {
    condition     = length(data.joiner_capacity_plan.shop.unschedulable) == 0
    error_message = join(" ", ["Some pods fit nowhere."], [for left in data.joiner_capacity_plan.shop.leftovers : "${left.workload}: ${left.reason}."])
  }
  precondition {
    condition     = data.joiner_capacity_plan.shop.monthly_cost <= 5000
    error_message = "The workloads would cost ${floor(data.joiner_capacity_plan.shop.monthly_cost)} dollars a month."
  }
}
