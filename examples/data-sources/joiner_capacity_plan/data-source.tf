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

# Going through a local lets Terraform read the data source at plan, even while the pool has changes to apply.
locals {
  pools = [joiner_node_pool.web]
}

data "joiner_capacity_plan" "shop" {
  manifests  = [var.workloads]
  node_pools = local.pools

  lifecycle {
    postcondition {
      condition     = length(self.unschedulable) == 0
      error_message = join("\n", [for left in self.leftovers : "${left.workload}: ${left.reason}"])
    }
    postcondition {
      condition     = self.monthly_cost <= 5000
      error_message = "The workloads would cost ${floor(self.monthly_cost)} dollars a month."
    }
  }
}
