# Terraform keeps the application, its template and its environments. beanpole takes the versions,
# and carries each edit of the template to the environments. See docs/guides/terraform.md.

terraform {
  required_providers {
    aws = { source = "hashicorp/aws", version = "~> 6.46" }
  }
}

variable "platform" {
  description = "A name from `aws elasticbeanstalk list-available-solution-stacks`"
  default     = "64bit Amazon Linux 2023 v4.7.0 running Python 3.13"
}

variable "instance_profile" {
  default = "aws-elasticbeanstalk-ec2-role"
}

variable "greeting" {
  default = "Hello"
}

resource "aws_elastic_beanstalk_application" "store" {
  name = "store"
}

resource "aws_elastic_beanstalk_configuration_template" "web" {
  application         = aws_elastic_beanstalk_application.store.name
  name                = "web"
  solution_stack_name = var.platform

  setting {
    namespace = "aws:autoscaling:launchconfiguration"
    name      = "IamInstanceProfile"
    value     = var.instance_profile
  }

  setting {
    namespace = "aws:elasticbeanstalk:application:environment"
    name      = "GREETING"
    value     = var.greeting
  }
}

resource "aws_elastic_beanstalk_environment" "web" {
  # Each environment's name, and the CNAME prefix that it launches with.
  for_each = {
    store-staging = "store-staging"
    store-blue    = "store"
    store-green   = "store-idle"
  }

  application   = aws_elastic_beanstalk_application.store.name
  name          = each.key
  cname_prefix  = each.value
  template_name = aws_elastic_beanstalk_configuration_template.web.name

  lifecycle {
    # Without cname_prefix here, Terraform replaces both environments after a swap.
    ignore_changes = [cname_prefix, template_name, version_label]
  }
}
