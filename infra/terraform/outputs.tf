# The provider takes all of a stack's outputs for unknown whenever the stack is to change. Terraform
# would then replace whatever uses one, such as a policy's attachment or a topic's subscription. So
# the outputs that name a resource are kept as they were first read.
resource "terraform_data" "kept" {
  for_each = toset([
    "Bucket",
    "Table",
    "Topic",
    "ChatTopic",
    "ViewerPolicy",
    "UploaderPolicy",
    "AnswerPolicy",
    "OperatorPolicy",
    "RegisterDeadLetters",
    "ReconcileDeadLetters",
    "Dashboard",
  ])

  input            = aws_cloudformation_stack.this.outputs[each.key]
  triggers_replace = aws_cloudformation_stack.this.id

  lifecycle {
    ignore_changes = [input]

    postcondition {
      condition     = self.output == aws_cloudformation_stack.this.outputs[each.key]
      error_message = "CloudFormation has replaced the stack's ${each.key}. Apply again with -replace='module.NAME.terraform_data.kept[\"${each.key}\"]', so that whatever uses it follows."
    }
  }
}

output "bucket" {
  description = "Where bundles, manifests and templates go (BEANPOLE_BUCKET)"
  value       = terraform_data.kept["Bucket"].output
}

output "table" {
  description = "The ledger (BEANPOLE_TABLE)"
  value       = terraform_data.kept["Table"].output
}

output "topic" {
  description = "ARN of the topic for what needs a person"
  value       = terraform_data.kept["Topic"].output
}

output "chat_topic" {
  description = "ARN of the topic for Slack or Teams"
  value       = terraform_data.kept["ChatTopic"].output
}

output "viewer_policy" {
  description = "ARN of the policy for a pull request that runs beanpole plan"
  value       = terraform_data.kept["ViewerPolicy"].output
}

output "uploader_policy" {
  description = "ARN of the policy for a pipeline that uploads bundles"
  value       = terraform_data.kept["UploaderPolicy"].output
}

output "answer_policy" {
  description = "ARN of the policy for whatever answers checks"
  value       = terraform_data.kept["AnswerPolicy"].output
}

output "operator_policy" {
  description = "ARN of the policy for people who use the beanpole command"
  value       = terraform_data.kept["OperatorPolicy"].output
}

output "register_dead_letters" {
  description = "URL of the queue of messages that register gave up on"
  value       = terraform_data.kept["RegisterDeadLetters"].output
}

output "reconcile_dead_letters" {
  description = "URL of the queue of messages that reconcile gave up on"
  value       = terraform_data.kept["ReconcileDeadLetters"].output
}

output "dashboard" {
  description = "Name of the CloudWatch dashboard"
  value       = terraform_data.kept["Dashboard"].output
}

output "observe_only" {
  description = "Whether the functions only plan and report"
  value       = tobool(aws_cloudformation_stack.this.outputs["ObserveOnly"])
}

output "protect_saved" {
  description = "Whether the stack denies any role the writing of saved configurations"
  value       = tobool(aws_cloudformation_stack.this.outputs["ProtectSaved"])
}

output "managed_by_terraform" {
  description = "Whether beanpole install and uninstall refuse the stack"
  value       = tobool(aws_cloudformation_stack.this.outputs["ManagedByTerraform"])
}

output "version" {
  description = "The release of beanpole"
  value       = aws_cloudformation_stack.this.outputs["Version"]
}

output "ledger_format" {
  description = "The format that it writes"
  value       = tonumber(aws_cloudformation_stack.this.outputs["LedgerFormat"])
}

output "name" {
  description = "The stack's name (BEANPOLE_STACK)"
  value       = aws_cloudformation_stack.this.name
}
