resource "joiner_node_class" "default" {
  cluster_name     = "production"
  name             = "default"
  instance_profile = "KarpenterNodeRole-production"

  ami_selector_terms            = [{ alias = "al2023@latest" }]
  subnet_selector_terms         = [{ tags = { "karpenter.sh/discovery" = "production" } }]
  security_group_selector_terms = [{ tags = { "karpenter.sh/discovery" = "production" } }]

  kubelet = { max_pods = 110 }
  block_device_mappings = [{
    device_name = "/dev/xvda"
    ebs         = { volume_size = "100Gi", volume_type = "gp3", encrypted = true }
  }]
}
