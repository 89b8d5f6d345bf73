# beanpole's stack, from the template of a release. See docs/guides/terraform.md.

data "aws_partition" "this" {}

locals {
  bucket_arn_prefix = "arn:${data.aws_partition.this.partition}:s3:::"
  protected_roles   = var.protect_saved ? join(",", var.protected_roles) : ""

  parameters = {
    Architecture        = var.architecture
    ObserveOnly         = tostring(var.observe_only)
    PermissionsBoundary = var.permissions_boundary
    ExtraDeployPolicy   = var.extra_deploy_policy
    PassRoles           = join(",", var.pass_roles)
    Workers             = tostring(var.workers)
    CoupledDatabases    = tostring(var.coupled_databases)
    EcsPlatforms        = tostring(var.ecs_platforms)
    Notifications       = tostring(var.notifications)
    NotificationTopics  = join(",", var.notification_topics)
    SharedLoadBalancers = join(",", var.shared_load_balancers)
    BundleBuckets       = join(",", [for it in var.bundle_buckets : startswith(it, "arn:") ? it : "${local.bucket_arn_prefix}${it}"])
    ShareWith           = join(",", var.share_with)
    PromoteFrom         = join(",", [for it in var.promote_from : startswith(it, "arn:") ? it : "${local.bucket_arn_prefix}${it}"])
    ProtectedRoles      = local.protected_roles
    ProtectSaved        = tostring(local.protected_roles != "")

    # The provider keeps the new `template_url` even if CloudFormation rolls the update back, but it
    # reads the parameters again. So this one brings a failed upgrade back into the next plan.
    TerraformDigest = local.release_digest
  }
}

resource "aws_cloudformation_stack" "this" {
  name         = var.name
  template_url = "https://${aws_s3_bucket.code.bucket_regional_domain_name}/${aws_s3_object.template.key}?versionId=${urlencode(aws_s3_object.template.version_id)}"
  parameters   = local.parameters
  tags         = var.tags

  # The second is for the SAM transform.
  capabilities = ["CAPABILITY_IAM", "CAPABILITY_AUTO_EXPAND"]

  lifecycle {
    # During a plan, `template_body` is still the template that the stack runs.
    postcondition {
      condition     = try(tonumber(yamldecode(self.template_body).Outputs.LedgerFormat.Value), 0) <= local.release_format
      error_message = "The ledger of ${var.name} has a later format than the release in ${local.release} can read. Use a later release."
    }
  }
}
