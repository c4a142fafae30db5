terraform {
  required_providers {
    joiner = { source = "terraform.local/joiner/joiner" }
  }
}

# These take the place of the module block. The controller, its role and its queue are destroyed; all that the nodes
# need is forgotten by Terraform and stays.

removed {
  from = module.karpenter.joiner_crds.this
  lifecycle { destroy = false }
}

removed {
  from = module.karpenter.joiner_node_role.this
  lifecycle { destroy = false }
}

removed {
  from = module.karpenter.joiner_node_class.this
  lifecycle { destroy = false }
}

removed {
  from = module.karpenter.joiner_node_pool.this
  lifecycle { destroy = false }
}
