terraform {
  required_providers {
    joiner = { source = "terraform.local/joiner/joiner" }
  }
}

provider "joiner" {
  region = "us-east-1"

  default_tags {
    tags = { team = "platform" }
  }
}
