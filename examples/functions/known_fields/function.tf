variable "settings" {
  description = "An object with the keys mode and replicas, both optional."
  type        = any
  default     = { mode = "observe" }
}

output "settings" {
  description = "The object with every field, null where it sets none."
  value = merge(
    { for field in provider::joiner::known_fields("settings", keys(var.settings), ["mode", "replicas"]) : field => null },
    var.settings,
  )
}
