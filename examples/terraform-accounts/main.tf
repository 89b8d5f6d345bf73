# beanpole in two accounts. Production promotes what staging has proven. See docs/guides/terraform.md.

terraform {
  required_providers {
    aws = { source = "hashicorp/aws", version = "~> 6.46" }
  }
}

variable "release" {
  description = "The folder of an unpacked release of beanpole"
  type        = string
}

variable "staging_account" {
  default = "111122223333"
}

variable "production_account" {
  default = "444455556666"
}

variable "region" {
  default = "eu-west-1"
}

provider "aws" {
  alias  = "staging"
  region = var.region

  assume_role {
    role_arn = "arn:aws:iam::${var.staging_account}:role/terraform"
  }
}

provider "aws" {
  alias  = "production"
  region = var.region

  assume_role {
    role_arn = "arn:aws:iam::${var.production_account}:role/terraform"
  }
}

module "staging" {
  # Your copy names the release's own folder terraform/, and leaves out `release`.
  source    = "../../infra/terraform"
  release   = var.release
  providers = { aws = aws.staging }
  tags      = { stage = "staging" }

  # Staging needs only the other account's id, so the two modules form no cycle.
  share_with = [var.production_account]

  # The values below come from `beanpole install --print-terraform --app shop --profile staging`.
  pass_roles = [
    "arn:aws:iam::${var.staging_account}:role/aws-elasticbeanstalk-ec2-role",
    "arn:aws:iam::${var.staging_account}:role/service-role/aws-elasticbeanstalk-service-role",
  ]
  protected_roles = ["aws-elasticbeanstalk-ec2-role"]
}

module "production" {
  source    = "../../infra/terraform"
  release   = var.release
  providers = { aws = aws.production }
  tags      = { stage = "production" }

  promote_from = [module.staging.bucket]

  # The values below come from `beanpole install --print-terraform --app shop --profile production`.
  pass_roles = [
    "arn:aws:iam::${var.production_account}:role/aws-elasticbeanstalk-ec2-role",
    "arn:aws:iam::${var.production_account}:role/service-role/aws-elasticbeanstalk-service-role",
  ]
  protected_roles = ["aws-elasticbeanstalk-ec2-role"]
  workers         = true
}

output "stacks" {
  description = "The key `stacks` of production's manifest, for `promote: staging/ENTRY`"
  value = {
    staging = { bucket = module.staging.bucket, account = var.staging_account, region = var.region }
  }
}
