variable "node_role_arn" {
  description = "The role that Karpenter's node classes give their nodes."
  type        = string
}

module "karpenter" {
  source = "git::URL//modules/karpenter?ref=COMMIT"

  cluster_name = "prod"
  takeover     = true

  node_role = {
    existing_role_arn       = var.node_role_arn
    create_instance_profile = false
    create_access_entry     = false
  }

  controller = {
    replicas = 3
    settings = {
      log_level                  = "debug"
      metrics_port               = "9090"
      batch_idle_duration        = "2s"
      batch_max_duration         = "30s"
      vm_memory_overhead_percent = "0.08"
      reserved_enis              = "1"
      isolated_vpc               = "true"
    }
    dns_policy = "Default"
    image_pull_secrets = [
      "mirror",
    ]
    identity = "irsa"
    service_monitor = {
      labels = {
        release = "monitoring"
      }
      interval = "30s"
    }
    pod_annotations = {
      "example.com/owner" = "$${team}"
    }
    node_selector = {
      # The managed node group.
      role = "system"
    }
    tolerations = [
      {
        key                = "system"
        operator           = "Exists"
        effect             = "NoExecute"
        toleration_seconds = 60
      },
    ]
    topology_spread_constraints = jsonencode([])
    affinity = jsonencode({
      podAntiAffinity = {
        requiredDuringSchedulingIgnoredDuringExecution = [
          {
            topologyKey = "kubernetes.io/hostname"
          },
        ]
      }
    })
    resources = {
      requests = {
        cpu    = 1
        memory = "1Gi"
      }
    }
    env = {
      NO_PROXY = ".internal"
    }
    secret_env = {
      HTTPS_PROXY = {
        key  = "url"
        name = "proxy"
      }
    }
    feature_gates = {
      SpotToSpotConsolidation = true
    }
    service_account = "joiner"
  }
}
