terraform {
  required_version = ">= 1.8"

  required_providers {
    joiner = {
      source  = "terraform.local/joiner/joiner"
      version = ">= 0.2.0"
    }
  }
}
