variable "cluster_name" {
  description = "Name of the EKS cluster."
  type        = string
}

# Three pools share a class. Two agree on kubelet settings, in different words.
resource "joiner_node_pool" "batch" {
  cluster_name = var.cluster_name
  name         = "batch"

  disruption = {
    consolidation_policy = "WhenEmptyOrUnderutilized"
    # Jobs cannot resume.
    consolidate_after = "Never"
  }
  template = {
    annotations = {
      "karpenter.sh/do-not-disrupt" = "true"
    }
    # see below
    node_class = joiner_node_class.shared_batch.name
    requirements = [
      {
        key      = "kubernetes.io/arch"
        operator = "In"
        values   = ["amd64"]
      },
    ]
    expire_after = "168h" # weekly patches
  }
}

resource "joiner_node_pool" "reports" {
  cluster_name = var.cluster_name
  name         = "reports"

  template = {
    node_class   = joiner_node_class.shared_batch.name
    requirements = []
    # As for batch.
  }
}

resource "joiner_node_pool" "web" {
  cluster_name = var.cluster_name
  name         = "web"

  template = {
    node_class   = joiner_node_class.shared.name
    requirements = []
  }
  disruption = {
    consolidation_policy = "WhenEmptyOrUnderutilized" # the default
    consolidate_after    = "0s"
    budgets = [
      {
        nodes = "5%"
      },
    ]
  }
}

# The class.
resource "joiner_node_class" "shared" {
  cluster_name = var.cluster_name
  name         = "shared"

  # for now
  ami_selector_terms = [
    {
      alias = "al2@latest"
    },
  ]
  role = "KarpenterNodeRole-$${CLUSTER_NAME}"
  subnet_selector_terms = [
    {
      tags = {
        "karpenter.sh/discovery" = "$${CLUSTER_NAME}"
      }
    },
  ]
  security_group_selector_terms = [
    {
      tags = {
        "karpenter.sh/discovery" = "$${CLUSTER_NAME}"
      }
    },
  ]
  metadata_options = {
    http_put_response_hop_limit = 2
  }
  user_data = <<-EOT
    #!/bin/bash  
    # Not a YAML comment.

    echo "$${HOSTNAME}" 🙂
  EOT
}

resource "joiner_node_class" "shared_batch" {
  cluster_name = var.cluster_name
  name         = "shared-batch"

  # for now
  ami_selector_terms = [
    {
      alias = "al2@latest"
    },
  ]
  role = "KarpenterNodeRole-$${CLUSTER_NAME}"
  subnet_selector_terms = [
    {
      tags = {
        "karpenter.sh/discovery" = "$${CLUSTER_NAME}"
      }
    },
  ]
  security_group_selector_terms = [
    {
      tags = {
        "karpenter.sh/discovery" = "$${CLUSTER_NAME}"
      }
    },
  ]
  metadata_options = {
    http_put_response_hop_limit = 2
  }
  # Jobs are small.
  kubelet = {
    max_pods = 200 # needs prefix delegation
    kube_reserved = {
      cpu = "1"
    }
  }
  user_data = <<-EOT
    #!/bin/bash  
    # Not a YAML comment.

    echo "$${HOSTNAME}" 🙂
  EOT
}
