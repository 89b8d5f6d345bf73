variable "release" {
  description = "The folder of an unpacked release. By default, the one that this module came in"
  type        = string
  default     = null
}

variable "name" {
  description = "The stack's name. Changing it makes a new stack, with a new bucket and table"
  type        = string
  default     = "beanpole"
  nullable    = false

  validation {
    condition     = can(regex("^[A-Za-z][A-Za-z0-9-]{0,53}$", var.name))
    error_message = "A stack's name is a letter followed by up to 53 letters, digits and hyphens."
  }
}

variable "tags" {
  description = "Tags for the stack, its resources and the code's bucket, besides the provider's default_tags"
  type        = map(string)
  default     = {}
  nullable    = false

  validation {
    condition     = alltrue([for key in keys(var.tags) : !startswith(lower(key), "aws:")])
    error_message = "Keys that begin with aws: are AWS's own. Choose another."
  }
  validation {
    condition = alltrue([
      for key, value in var.tags :
      can(regex("^[\\pL\\pN _.:/=+@-]{1,128}$", key)) && can(regex("^[\\pL\\pN _.:/=+@-]{1,256}$", value))
    ])
    error_message = "A key has 1 to 128 characters, and a value 1 to 256. Use letters, digits, spaces and any of _.:/=+-@."
  }
  validation {
    condition     = length(var.tags) <= 49
    error_message = "The stack has room for 49 tags. Give fewer."
  }
}

# ---- The stack's parameters

variable "architecture" {
  description = "The functions' processor"
  type        = string
  default     = "arm64"
  nullable    = false

  validation {
    condition     = contains(["arm64", "x86_64"], var.architecture)
    error_message = "Give arm64 or x86_64."
  }
}

variable "observe_only" {
  description = "Plan and report, with no right to change anything in Elastic Beanstalk"
  type        = bool
  default     = false
  nullable    = false
}

variable "permissions_boundary" {
  description = "ARN of a permissions boundary for the functions' roles"
  type        = string
  default     = ""
  nullable    = false

  validation {
    condition     = can(regex("^(arn:[a-z-]+:iam::(\\d{12}|aws):policy/.+)?$", var.permissions_boundary))
    error_message = "Give a policy's ARN, such as arn:aws:iam::ACCOUNT:policy/NAME."
  }
}

variable "extra_deploy_policy" {
  description = "ARN of a policy with further rights that deploying your environments needs"
  type        = string
  default     = ""
  nullable    = false

  validation {
    condition     = can(regex("^(arn:[a-z-]+:iam::(\\d{12}|aws):policy/.+)?$", var.extra_deploy_policy))
    error_message = "Give a policy's ARN, such as arn:aws:iam::ACCOUNT:policy/NAME."
  }
}

variable "share_with" {
  description = "Ids of the accounts whose stacks may promote from this one"
  type        = set(string)
  default     = []
  nullable    = false

  validation {
    condition     = alltrue([for it in var.share_with : can(regex("^\\d{12}$", it))])
    error_message = "Give each account's id as a string of 12 digits, with no hyphens."
  }
}

variable "promote_from" {
  description = "Names or ARNs of the buckets of the stacks that this one promotes from"
  type        = set(string)
  default     = []
  nullable    = false

  validation {
    condition     = alltrue([for it in var.promote_from : can(regex("^(arn:[a-z-]+:s3:::)?[a-z\\d.-]{3,63}$", it))])
    error_message = "Give the other stack's output `bucket`, and no URL or wildcard."
  }
}

variable "protect_saved" {
  description = "Whether to keep instances from writing saved configurations. It needs protected_roles"
  type        = bool
  default     = true
  nullable    = false
}

# ---- The parameters that `beanpole install --print-terraform --app APP` finds

variable "protected_roles" {
  description = "Names of the instance roles that get a policy which denies writing saved configurations"
  type        = set(string)
  default     = []
  nullable    = false

  validation {
    condition     = alltrue([for it in var.protected_roles : can(regex("^[\\w+=.@-]{1,64}$", it))])
    error_message = "Give each role's name, without its ARN or path."
  }
}

variable "pass_roles" {
  description = "ARNs of the instance and service roles that environments may be given"
  type        = set(string)
  default     = []
  nullable    = false

  validation {
    condition     = alltrue([for it in var.pass_roles : can(regex("^arn:[a-z-]+:iam::\\d{12}:role/[\\w+=.@/-]+$", it))])
    error_message = "Give each role's ARN, such as arn:aws:iam::ACCOUNT:role/NAME, with no wildcard."
  }
}

variable "workers" {
  description = "Whether any environment is a worker"
  type        = bool
  default     = false
  nullable    = false
}

variable "coupled_databases" {
  description = "Whether any environment has a coupled database"
  type        = bool
  default     = false
  nullable    = false
}

variable "ecs_platforms" {
  description = "Whether any environment is on an ECS platform"
  type        = bool
  default     = false
  nullable    = false
}

variable "notifications" {
  description = "Whether any environment sends notifications to a topic that Elastic Beanstalk makes"
  type        = bool
  default     = false
  nullable    = false
}

variable "notification_topics" {
  description = "ARNs of the topics of yours that environments send notifications to"
  type        = set(string)
  default     = []
  nullable    = false

  validation {
    condition     = alltrue([for it in var.notification_topics : can(regex("^arn:[a-z-]+:sns:[a-z\\d-]+:\\d{12}:[\\w.-]+$", it))])
    error_message = "Give each topic's ARN, with no wildcard."
  }
}

variable "shared_load_balancers" {
  description = "ARNs of the load balancers that environments share"
  type        = set(string)
  default     = []
  nullable    = false

  validation {
    condition     = alltrue([for it in var.shared_load_balancers : can(regex("^arn:[a-z-]+:elasticloadbalancing:[a-z\\d-]+:\\d{12}:loadbalancer/app/[\\w-]+/\\w+$", it))])
    error_message = "Give each application load balancer's ARN, with no wildcard."
  }
}

variable "bundle_buckets" {
  description = "Names or ARNs of the buckets of yours that hold the bundles of versions"
  type        = set(string)
  default     = []
  nullable    = false

  validation {
    condition     = alltrue([for it in var.bundle_buckets : can(regex("^(arn:[a-z-]+:s3:::)?[\\w.-]+$", it))])
    error_message = "Give each bucket's name or ARN, with no URL, path or wildcard."
  }
}
