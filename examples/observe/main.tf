terraform {
  required_providers {
    joiner = { source = "terraform.local/joiner/joiner" }
  }
}

variable "cluster_name" {
  description = "A cluster that Karpenter 1.0 or later runs."
  type        = string
}

variable "image_repository" {
  description = "Repository of Joiner's image."
  type        = string
}

variable "node_role_arn" {
  description = "The role of Karpenter's nodes."
  type        = string
}

resource "joiner_controller_role" "observer" {
  cluster_name    = var.cluster_name
  name            = "JoinerObserver-${var.cluster_name}"
  mode            = "observe"
  service_account = "joiner"
  node_role_arns  = [var.node_role_arn]
}

resource "joiner_controller" "observer" {
  cluster_name     = var.cluster_name
  image_repository = var.image_repository
  mode             = "observe"
  role_arn         = joiner_controller_role.observer.arn
  service_account  = joiner_controller_role.observer.service_account

  # service_monitor = { labels = { release = "kube-prometheus-stack" } }
}
