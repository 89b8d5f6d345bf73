# The bucket from which CloudFormation reads the functions' code and the template.
#
# Each upload is a new version under the same key, and the template names that version. So an
# upgrade updates the functions, and a rollback still finds the earlier code. Keys that changed with
# the content would have Terraform delete the earlier objects.

resource "aws_s3_bucket" "code" {
  bucket_prefix = "${lower(substr(var.name, 0, 31))}-code-"
  force_destroy = true
  tags          = var.tags

  # All else depends on this bucket, so a mistake that is found here changes nothing.
  lifecycle {
    precondition {
      condition     = length(local.zips) > 0
      error_message = "${local.release} is not a release of beanpole. Set `release` to an unpacked archive: the folder that holds template.yaml and functions/."
    }
    precondition {
      condition     = length(local.missing_zips) == 0
      error_message = "The release lacks ${join(", ", local.missing_zips)}. Unpack it again."
    }
    precondition {
      condition     = length(local.zips) == 0 || toset(local.release_parameters) == toset(keys(local.parameters))
      error_message = "The template in ${local.release} has other parameters than this module. Set `source` to that release's folder terraform/."
    }
    precondition {
      condition     = !var.protect_saved || var.observe_only || length(var.pass_roles) == 0 || length(var.protected_roles) > 0
      error_message = "Nothing would keep instances from writing saved configurations. Name their roles in `protected_roles`, as `beanpole install --print-terraform --app APP` does, or set `protect_saved = false`."
    }
  }
}

resource "aws_s3_bucket_public_access_block" "code" {
  bucket                  = aws_s3_bucket.code.id
  block_public_acls       = true
  block_public_policy     = true
  ignore_public_acls      = true
  restrict_public_buckets = true
}

resource "aws_s3_bucket_versioning" "code" {
  bucket = aws_s3_bucket.code.id

  versioning_configuration {
    status = "Enabled"
  }

  # S3 can refuse two changes to a bucket at once.
  depends_on = [aws_s3_bucket_public_access_block.code]
}

resource "aws_s3_object" "function" {
  for_each = local.zip_digests

  bucket      = aws_s3_bucket_versioning.code.bucket
  key         = "${each.key}.zip"
  source      = local.zips[each.key]
  source_hash = each.value

  # An object takes only 10 tags, and a provider may have more.
  override_provider {
    default_tags {
      tags = {}
    }
  }
}

locals {
  uploaded_code_uris = {
    for name, zip in aws_s3_object.function :
    format(local.code_uri, name) => "CodeUri: ${jsonencode({ Bucket = zip.bucket, Key = zip.key, Version = zip.version_id })}"
  }
  packaged_template = join("\n", [
    for line in split("\n", local.template) :
    contains(keys(local.uploaded_code_uris), trimspace(line)) ? replace(line, trimspace(line), local.uploaded_code_uris[trimspace(line)]) : line
  ])
}

resource "aws_s3_object" "template" {
  bucket = aws_s3_bucket_versioning.code.bucket
  key    = "template.json"

  # The provider reads the template back, and refuses some valid YAML. The text is no secret, but
  # each upgrade's plan would print all of it.
  content = sensitive(jsonencode(yamldecode(local.packaged_template)))

  override_provider {
    default_tags {
      tags = {}
    }
  }
}
