variable "adopt" {
  description = "Whether this state takes over a live installation that it did not make, as after a lost state. No node is touched."
  type        = bool
  default     = false
  nullable    = false
}

variable "force_destroy" {
  description = "Whether removing Joiner may terminate the nodes, and so kill the pods, of pools that this state does not manage, such as those made with kubectl. Apply it before the destroy."
  type        = bool
  default     = false
  nullable    = false
}
