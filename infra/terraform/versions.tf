# The same stack as ../template.yaml. A test deploys both and compares them, so change both.

terraform {
  required_version = ">= 1.5"

  required_providers {
    aws = {
      source  = "hashicorp/aws"
      version = "~> 6.8"
    }
  }
}
