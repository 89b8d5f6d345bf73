# The release's folder: its template, and the functions' zips that the template names.

locals {
  release       = coalesce(var.release, "${path.module}/..")
  template_path = "${local.release}/template.yaml"
  template      = fileexists(local.template_path) ? file(local.template_path) : ""

  # A release's template names the zips for arm64.
  code_uri = "CodeUri: functions/arm64/%s/bootstrap.zip"
  zips = {
    for name in flatten(regexall(format(local.code_uri, "([\\w-]+)"), local.template)) :
    name => "${local.release}/functions/${var.architecture}/${name}/bootstrap.zip"
  }
  missing_zips = [for zip in local.zips : zip if !fileexists(zip)]
  zip_digests  = { for name, zip in local.zips : name => filesha256(zip) if fileexists(zip) }

  release_digest     = sha256(jsonencode([local.template, local.zip_digests]))
  release_parameters = try(keys(yamldecode(local.template).Parameters), [])
  release_format     = try(tonumber(yamldecode(local.template).Outputs.LedgerFormat.Value), 0)
}
