# The sandbox and the policy tests read this file, so it keeps to plain resources and spells
# intrinsic functions in their long form. Between braces, a key with a colon has quotes, or
# Terraform's AWS provider cannot import the stack.
AWSTemplateFormatVersion: "2010-09-09"
Transform: AWS::Serverless-2016-10-31
Description: beanpole keeps Elastic Beanstalk environments in step with an S3 bucket

Parameters:
  Architecture:
    Description: The processor that the functions were built for
    Type: String
    AllowedValues: [arm64, x86_64]
    Default: arm64
  ObserveOnly:
    Description: Plan and report, with no right to change anything in Elastic Beanstalk
    Type: String
    AllowedValues: ["true", "false"]
    Default: "false"
  PermissionsBoundary:
    Description: ARN of a permissions boundary for the three roles
    Type: String
    AllowedPattern: ^(arn:[a-z-]+:iam::(\d{12}|aws):policy/[\w+=,.@/-]+)?$
    ConstraintDescription: must be empty or the ARN of an IAM policy
    Default: ""
  PassRoles:
    Description: ARNs of the instance and service roles that environments may be given, with commas between
    Type: String
    AllowedPattern: ^(arn:[a-z-]+:iam::\d{12}:role/[\w+=.@/-]+(,arn:[a-z-]+:iam::\d{12}:role/[\w+=.@/-]+)*)?$
    ConstraintDescription: must be role ARNs with commas between, without spaces or wildcards
    Default: ""
  Workers:
    Description: Whether any environment is a worker
    Type: String
    AllowedValues: ["true", "false"]
    Default: "false"
  CoupledDatabases:
    Description: Whether any environment has a coupled database
    Type: String
    AllowedValues: ["true", "false"]
    Default: "false"
  EcsPlatforms:
    Description: Whether any environment is on an ECS platform
    Type: String
    AllowedValues: ["true", "false"]
    Default: "false"
  Notifications:
    Description: Whether any environment sends notifications to a topic that Elastic Beanstalk makes
    Type: String
    AllowedValues: ["true", "false"]
    Default: "false"
  NotificationTopics:
    Description: ARNs of the topics of yours that environments send notifications to, with commas between
    Type: String
    AllowedPattern: ^(arn:[a-z-]+:sns:[a-z\d-]+:\d{12}:[\w.-]+(,arn:[a-z-]+:sns:[a-z\d-]+:\d{12}:[\w.-]+)*)?$
    ConstraintDescription: must be topic ARNs with commas between, without spaces or wildcards
    Default: ""
  SharedLoadBalancers:
    Description: ARNs of the load balancers that environments share, with commas between
    Type: String
    AllowedPattern: ^(arn:[a-z-]+:elasticloadbalancing:[a-z\d-]+:\d{12}:loadbalancer/app/[\w-]+/\w+(,arn:[a-z-]+:elasticloadbalancing:[a-z\d-]+:\d{12}:loadbalancer/app/[\w-]+/\w+)*)?$
    ConstraintDescription: must be load balancer ARNs with commas between, without spaces or wildcards
    Default: ""
  BundleBuckets:
    Description: ARNs of the buckets of yours that hold the bundles of versions, with commas between
    Type: String
    AllowedPattern: ^(arn:[a-z-]+:s3:::[\w.-]+(,arn:[a-z-]+:s3:::[\w.-]+)*)?$
    ConstraintDescription: must be bucket ARNs with commas between, without spaces or wildcards
    MaxLength: 2500
    Default: ""
  ShareWith:
    Description: Ids of the accounts whose stacks may promote from this one, with commas between
    Type: String
    AllowedPattern: ^(\d{12}(,\d{12})*)?$
    ConstraintDescription: must be account ids of 12 digits with commas between, without spaces or wildcards
    Default: ""
  PromoteFrom:
    Description: ARNs of the buckets of the stacks that this one promotes from, with commas between
    Type: String
    AllowedPattern: ^(arn:[a-z-]+:s3:::[a-z\d.-]{3,63}(,arn:[a-z-]+:s3:::[a-z\d.-]{3,63})*)?$
    ConstraintDescription: must be bucket ARNs with commas between, without spaces or wildcards
    MaxLength: 2500
    Default: ""
  ProtectSaved:
    Description: Whether beanpole install, or the Terraform module, keeps instances from writing saved configurations. The template does nothing with it
    Type: String
    AllowedValues: ["true", "false"]
    Default: "true"
  ProtectedRoles:
    Description: Names of the instance roles that get a policy which denies writing saved configurations, with commas between
    Type: String
    AllowedPattern: ^([\w+=.@-]{1,64}(,[\w+=.@-]{1,64})*)?$
    ConstraintDescription: must be role names with commas between, without paths, spaces or wildcards
    Default: ""
  ExtraDeployPolicy:
    Description: ARN of a policy with further rights that deploying your environments needs
    Type: String
    AllowedPattern: ^(arn:[a-z-]+:iam::(\d{12}|aws):policy/[\w+=,.@/-]+)?$
    ConstraintDescription: must be empty or the ARN of an IAM policy
    Default: ""
  TerraformDigest:
    Description: The Terraform module's digest of the release. While there is one, beanpole install and uninstall refuse the stack
    Type: String
    Default: ""

Conditions:
  Acts:
    Fn::Equals: [{Ref: ObserveOnly}, "false"]
  HasBoundary:
    Fn::Not: [{"Fn::Equals": [{Ref: PermissionsBoundary}, ""]}]
  PassesRoles:
    Fn::And:
      - Condition: Acts
      - Fn::Not: [{"Fn::Equals": [{Ref: PassRoles}, ""]}]
  HasWorkers:
    Fn::Equals: [{Ref: Workers}, "true"]
  HasDatabases:
    Fn::Equals: [{Ref: CoupledDatabases}, "true"]
  HasEcs:
    Fn::Equals: [{Ref: EcsPlatforms}, "true"]
  HasNotifications:
    Fn::Equals: [{Ref: Notifications}, "true"]
  HasKinds:
    Fn::And:
      - Condition: Acts
      - Fn::Or:
          - Condition: HasWorkers
          - Condition: HasDatabases
          - Condition: HasEcs
          - Condition: HasNotifications
  HasTopics:
    Fn::And:
      - Condition: Acts
      - Fn::Not: [{"Fn::Equals": [{Ref: NotificationTopics}, ""]}]
  HasSharedLoadBalancers:
    Fn::And:
      - Condition: Acts
      - Fn::Not: [{"Fn::Equals": [{Ref: SharedLoadBalancers}, ""]}]
  HasBundleBuckets:
    Fn::And:
      - Condition: Acts
      - Fn::Not: [{"Fn::Equals": [{Ref: BundleBuckets}, ""]}]
  Shares:
    Fn::Not: [{"Fn::Equals": [{Ref: ShareWith}, ""]}]
  Promotes:
    Fn::Not: [{"Fn::Equals": [{Ref: PromoteFrom}, ""]}]
  HasExtraDeployPolicy:
    Fn::And:
      - Condition: Acts
      - Fn::Not: [{"Fn::Equals": [{Ref: ExtraDeployPolicy}, ""]}]
  ProtectsRoles:
    Fn::Not: [{"Fn::Equals": [{Ref: ProtectedRoles}, ""]}]
  HasTerraformDigest:
    Fn::Not: [{"Fn::Equals": [{Ref: TerraformDigest}, ""]}]

Globals:
  Function:
    Runtime: provided.al2023
    Handler: bootstrap
    Architectures: [{Ref: Architecture}]
    Environment:
      Variables:
        BEANPOLE_BUCKET: {Ref: Bucket}
        BEANPOLE_TABLE: {Ref: Table}
        BEANPOLE_OBSERVE_ONLY: {Ref: ObserveOnly}

Resources:
  # ---- Storage

  Bucket:
    Type: AWS::S3::Bucket
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      BucketEncryption:
        ServerSideEncryptionConfiguration:
          - ServerSideEncryptionByDefault: {SSEAlgorithm: AES256}
      OwnershipControls:
        Rules: [{ObjectOwnership: BucketOwnerEnforced}]
      PublicAccessBlockConfiguration:
        BlockPublicAcls: true
        BlockPublicPolicy: true
        IgnorePublicAcls: true
        RestrictPublicBuckets: true
      VersioningConfiguration: {Status: Enabled}
      NotificationConfiguration:
        EventBridgeConfiguration: {EventBridgeEnabled: true}
      LifecycleConfiguration:
        Rules:
          # Earlier revisions of a template are what people go back to after a failed change.
          - Id: leftovers
            Status: Enabled
            NoncurrentVersionExpiration: {NoncurrentDays: 90}
            ExpiredObjectDeleteMarker: true
            AbortIncompleteMultipartUpload: {DaysAfterInitiation: 2}
          - Id: earlier-settings
            Status: Enabled
            Prefix: .beanpole/settings/
            ExpirationInDays: 30
            NoncurrentVersionExpiration: {NoncurrentDays: 1}
          # Cleanup deletes these once no kept release names them.
          - Id: release-values
            Status: Enabled
            Prefix: .beanpole/releases/
            NoncurrentVersionExpiration: {NoncurrentDays: 1}
          # An offer is rewritten every few minutes.
          - Id: earlier-offers
            Status: Enabled
            Prefix: .beanpole/shared/
            NoncurrentVersionExpiration: {NoncurrentDays: 1}
          - Id: answers
            Status: Enabled
            Prefix: .beanpole/answers/
            ExpirationInDays: 30
            NoncurrentVersionExpiration: {NoncurrentDays: 1}

  BucketPolicy:
    Type: AWS::S3::BucketPolicy
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      Bucket: {Ref: Bucket}
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Sid: TlsOnly
            Effect: Deny
            Principal: "*"
            Action: s3:*
            Resource:
              - Fn::GetAtt: [Bucket, Arn]
              - Fn::Sub: ${Bucket.Arn}/*
            Condition:
              Bool: {"aws:SecureTransport": "false"}
          # The principals are accounts, since a grant to a role ends when the role is made again.
          - Fn::If:
              - Shares
              - Sid: ShareOffersAndBundles
                Effect: Allow
                Principal:
                  AWS: {"Fn::Split": [",", {Ref: ShareWith}]}
                Action: s3:GetObject
                Resource:
                  - Fn::Sub: ${Bucket.Arn}/.beanpole/shared/*
                  - Fn::Sub: ${Bucket.Arn}/.beanpole/bundles/*
              - Ref: AWS::NoValue

  Table:
    Type: AWS::DynamoDB::Table
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      BillingMode: PAY_PER_REQUEST
      AttributeDefinitions:
        - {AttributeName: pk, AttributeType: S}
        - {AttributeName: sk, AttributeType: S}
      KeySchema:
        - {AttributeName: pk, KeyType: HASH}
        - {AttributeName: sk, KeyType: RANGE}
      PointInTimeRecoverySpecification: {PointInTimeRecoveryEnabled: true}
      TimeToLiveSpecification: {AttributeName: ttl, Enabled: true}

  # ---- Functions

  RegisterFunction:
    Type: AWS::Serverless::Function
    Properties:
      FunctionName: {"Fn::Sub": "${AWS::StackName}-register"}
      Description: Turns uploaded bundles into application versions
      CodeUri: ../target/lambda/beanpole-register/bootstrap.zip
      Role: {"Fn::GetAtt": [RegisterRole, Arn]}
      MemorySize: 512
      Timeout: 300

  RegisterLogs:
    Type: AWS::Logs::LogGroup
    Properties:
      LogGroupName: {"Fn::Sub": "/aws/lambda/${AWS::StackName}-register"}
      RetentionInDays: 90

  ReconcileFunction:
    Type: AWS::Serverless::Function
    Properties:
      FunctionName: {"Fn::Sub": "${AWS::StackName}-reconcile"}
      Description: Brings environments to their wanted version and settings
      CodeUri: ../target/lambda/beanpole-reconcile/bootstrap.zip
      Role: {"Fn::GetAtt": [ReconcileRole, Arn]}
      MemorySize: 512
      Timeout: 300

  ReconcileLogs:
    Type: AWS::Logs::LogGroup
    Properties:
      LogGroupName: {"Fn::Sub": "/aws/lambda/${AWS::StackName}-reconcile"}
      RetentionInDays: 90

  # The next tick or resync does all that a retry would.
  ReconcileInvokeConfig:
    Type: AWS::Lambda::EventInvokeConfig
    Properties:
      FunctionName: {Ref: ReconcileFunction}
      Qualifier: $LATEST
      MaximumRetryAttempts: 0
      MaximumEventAgeInSeconds: 60

  CleanupFunction:
    Type: AWS::Serverless::Function
    Properties:
      FunctionName: {"Fn::Sub": "${AWS::StackName}-cleanup"}
      Description: Deletes application versions that nothing needs
      CodeUri: ../target/lambda/beanpole-cleanup/bootstrap.zip
      Role: {"Fn::GetAtt": [CleanupRole, Arn]}
      MemorySize: 256
      Timeout: 900

  CleanupLogs:
    Type: AWS::Logs::LogGroup
    Properties:
      LogGroupName: {"Fn::Sub": "/aws/lambda/${AWS::StackName}-cleanup"}
      RetentionInDays: 90

  CleanupInvokeConfig:
    Type: AWS::Lambda::EventInvokeConfig
    Properties:
      FunctionName: {Ref: CleanupFunction}
      Qualifier: $LATEST
      MaximumRetryAttempts: 1
      MaximumEventAgeInSeconds: 3600

  # ---- Queues
  # The mappings bound concurrency, because an account with Lambda's starting quota of 10 cannot
  # reserve any. Visibility is just over the timeout, so that a failed message returns soon.

  RegisterQueue:
    Type: AWS::SQS::Queue
    Properties:
      SqsManagedSseEnabled: true
      VisibilityTimeout: 360
      RedrivePolicy:
        deadLetterTargetArn: {"Fn::GetAtt": [RegisterDeadLetters, Arn]}
        maxReceiveCount: 5

  RegisterDeadLetters:
    Type: AWS::SQS::Queue
    Properties:
      SqsManagedSseEnabled: true
      MessageRetentionPeriod: 1209600

  RegisterQueuePolicy:
    Type: AWS::SQS::QueuePolicy
    Properties:
      Queues: [{Ref: RegisterQueue}]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: {Service: events.amazonaws.com}
            Action: sqs:SendMessage
            Resource: {"Fn::GetAtt": [RegisterQueue, Arn]}
            Condition:
              ArnEquals:
                aws:SourceArn:
                  - Fn::GetAtt: [BundleUploadedRule, Arn]
                  - Fn::GetAtt: [UploadFoundRule, Arn]

  RegisterMapping:
    Type: AWS::Lambda::EventSourceMapping
    Properties:
      EventSourceArn: {"Fn::GetAtt": [RegisterQueue, Arn]}
      FunctionName: {Ref: RegisterFunction}
      BatchSize: 5
      FunctionResponseTypes: [ReportBatchItemFailures]
      ScalingConfig: {MaximumConcurrency: 2}

  ReconcileQueue:
    Type: AWS::SQS::Queue
    Properties:
      SqsManagedSseEnabled: true
      VisibilityTimeout: 360
      RedrivePolicy:
        deadLetterTargetArn: {"Fn::GetAtt": [ReconcileDeadLetters, Arn]}
        maxReceiveCount: 5

  ReconcileDeadLetters:
    Type: AWS::SQS::Queue
    Properties:
      SqsManagedSseEnabled: true
      MessageRetentionPeriod: 1209600

  ReconcileQueuePolicy:
    Type: AWS::SQS::QueuePolicy
    Properties:
      Queues: [{Ref: ReconcileQueue}]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: {Service: events.amazonaws.com}
            Action: sqs:SendMessage
            Resource: {"Fn::GetAtt": [ReconcileQueue, Arn]}
            Condition:
              ArnEquals:
                aws:SourceArn:
                  - Fn::GetAtt: [ConfigurationChangedRule, Arn]
                  - Fn::GetAtt: [EnvironmentSettledRule, Arn]
                  - Fn::GetAtt: [HealthWorsenedRule, Arn]
                  - Fn::GetAtt: [ApiCallRule, Arn]
                  - Fn::GetAtt: [ReconcileWantedRule, Arn]
                  - Fn::GetAtt: [SecretRotatedRule, Arn]
                  - Fn::GetAtt: [ParameterChangedRule, Arn]

  ReconcileMapping:
    Type: AWS::Lambda::EventSourceMapping
    Properties:
      EventSourceArn: {"Fn::GetAtt": [ReconcileQueue, Arn]}
      FunctionName: {Ref: ReconcileFunction}
      BatchSize: 10
      FunctionResponseTypes: [ReportBatchItemFailures]
      ScalingConfig: {MaximumConcurrency: 4}

  # ---- Routing
  # A pattern without `account` would also match what other accounts may send to the bus.

  BundleUploadedRule:
    Type: AWS::Events::Rule
    Properties:
      Description: An object that may be a bundle was uploaded
      EventPattern:
        account: [{Ref: AWS::AccountId}]
        source: [aws.s3]
        detail-type: [Object Created]
        detail:
          bucket:
            name: [{Ref: Bucket}]
          object:
            key:
              - anything-but: {prefix: .beanpole/}
      Targets:
        - Id: register
          Arn: {"Fn::GetAtt": [RegisterQueue, Arn]}

  UploadFoundRule:
    Type: AWS::Events::Rule
    Properties:
      Description: A resync found an upload that nobody handled
      EventPattern:
        account: [{Ref: AWS::AccountId}]
        source: [beanpole]
        detail-type: [Upload Found]
        detail:
          bucket: [{Ref: Bucket}]
      Targets:
        - Id: register
          Arn: {"Fn::GetAtt": [RegisterQueue, Arn]}

  ConfigurationChangedRule:
    Type: AWS::Events::Rule
    Properties:
      Description: A manifest or template was written or deleted
      EventPattern:
        account: [{Ref: AWS::AccountId}]
        source: [aws.s3]
        detail-type: [Object Created, Object Deleted]
        detail:
          bucket:
            name: [{Ref: Bucket}]
          object:
            key:
              - suffix: .yml
              - suffix: .yaml
      Targets:
        - Id: reconcile
          Arn: {"Fn::GetAtt": [ReconcileQueue, Arn]}

  EnvironmentSettledRule:
    Type: AWS::Events::Rule
    Properties:
      Description: An operation on an environment ended
      EventPattern:
        account: [{Ref: AWS::AccountId}]
        source: [aws.elasticbeanstalk]
        detail-type: [Elastic Beanstalk resource status change, Managed update status change]
        detail:
          Status:
            - Environment creation successful
            - Environment creation failed
            - Environment update successful
            - Environment update failed
            - Environment termination successful
            - Environment termination failed
            - Managed update failed
      Targets:
        - Id: reconcile
          Arn: {"Fn::GetAtt": [ReconcileQueue, Arn]}

  HealthWorsenedRule:
    Type: AWS::Events::Rule
    Properties:
      Description: An environment became unhealthy
      EventPattern:
        account: [{Ref: AWS::AccountId}]
        source: [aws.elasticbeanstalk]
        detail-type: [Health status change]
        detail:
          Severity: [WARN, ERROR]
      Targets:
        - Id: reconcile
          Arn: {"Fn::GetAtt": [ReconcileQueue, Arn]}

  # CloudTrail records carry option values, so only names are passed on, and the target has no
  # dead-letter queue, which would get the whole record. An absent field leaves nothing in its
  # place: the quotes make that an empty string.
  ApiCallRule:
    Type: AWS::Events::Rule
    Properties:
      Description: Someone changed Elastic Beanstalk through its API
      EventPattern:
        account: [{Ref: AWS::AccountId}]
        source: [aws.elasticbeanstalk]
        detail-type: [AWS API Call via CloudTrail]
        detail:
          errorCode: [{exists: false}]
          eventName:
            - CreateApplication
            - CreateApplicationVersion
            - DeleteApplicationVersion
            - CreateConfigurationTemplate
            - UpdateConfigurationTemplate
            - DeleteConfigurationTemplate
            - CreateEnvironment
            - UpdateEnvironment
            - RebuildEnvironment
            - SwapEnvironmentCNAMEs
      Targets:
        - Id: reconcile
          Arn: {"Fn::GetAtt": [ReconcileQueue, Arn]}
          InputTransformer:
            InputPathsMap:
              eventName: $.detail.eventName
              userAgent: $.detail.userAgent
              actor: $.detail.userIdentity.arn
              applicationName: $.detail.requestParameters.applicationName
              environmentName: $.detail.requestParameters.environmentName
              environmentId: $.detail.requestParameters.environmentId
              templateName: $.detail.requestParameters.templateName
              sourceEnvironmentName: $.detail.requestParameters.sourceEnvironmentName
              destinationEnvironmentName: $.detail.requestParameters.destinationEnvironmentName
              sourceEnvironmentId: $.detail.requestParameters.sourceEnvironmentId
              destinationEnvironmentId: $.detail.requestParameters.destinationEnvironmentId
            InputTemplate: |-
              {
                "source": "aws.elasticbeanstalk",
                "detail-type": "AWS API Call via CloudTrail",
                "detail": {
                  "eventName": "<eventName>",
                  "userAgent": "<userAgent>",
                  "userIdentity": {"arn": "<actor>"},
                  "requestParameters": {
                    "applicationName": "<applicationName>",
                    "environmentName": "<environmentName>",
                    "environmentId": "<environmentId>",
                    "templateName": "<templateName>",
                    "sourceEnvironmentName": "<sourceEnvironmentName>",
                    "destinationEnvironmentName": "<destinationEnvironmentName>",
                    "sourceEnvironmentId": "<sourceEnvironmentId>",
                    "destinationEnvironmentId": "<destinationEnvironmentId>"
                  }
                }
              }

  ReconcileWantedRule:
    Type: AWS::Events::Rule
    Properties:
      Description: A version was registered, restored or withdrawn, or an operator asked for a change
      EventPattern:
        account: [{Ref: AWS::AccountId}]
        source: [beanpole]
        detail-type: [Version Registered, Version Restored, Version Withdrawn, Change Requested]
        detail:
          bucket: [{Ref: Bucket}]
      Targets:
        - Id: reconcile
          Arn: {"Fn::GetAtt": [ReconcileQueue, Arn]}

  # Neither of these two events holds a value.
  SecretRotatedRule:
    Type: AWS::Events::Rule
    Properties:
      Description: A secret has a new current value
      EventPattern:
        account: [{Ref: AWS::AccountId}]
        source: [aws.secretsmanager]
        detail-type: [Secret Label Updated]
        detail:
          labelUpdated: [AWSCURRENT]
      Targets:
        - Id: reconcile
          Arn: {"Fn::GetAtt": [ReconcileQueue, Arn]}

  ParameterChangedRule:
    Type: AWS::Events::Rule
    Properties:
      Description: A parameter has a new value
      EventPattern:
        account: [{Ref: AWS::AccountId}]
        source: [aws.ssm]
        detail-type: [Parameter Store Change]
        detail:
          operation: [Create, Update]
      Targets:
        - Id: reconcile
          Arn: {"Fn::GetAtt": [ReconcileQueue, Arn]}

  TickRule:
    Type: AWS::Events::Rule
    Properties:
      Description: Pending work, due timers and edited saved configurations
      ScheduleExpression: rate(1 minute)
      Targets:
        - Id: reconcile
          Arn: {"Fn::GetAtt": [ReconcileFunction, Arn]}
          Input: '{"task":"tick"}'
          RetryPolicy: {MaximumRetryAttempts: 0, MaximumEventAgeInSeconds: 60}

  TickPermission:
    Type: AWS::Lambda::Permission
    Properties:
      FunctionName: {Ref: ReconcileFunction}
      Action: lambda:InvokeFunction
      Principal: events.amazonaws.com
      SourceArn: {"Fn::GetAtt": [TickRule, Arn]}

  ResyncRule:
    Type: AWS::Events::Rule
    Properties:
      Description: A reconcile of everything, so that no lost event matters
      ScheduleExpression: rate(15 minutes)
      Targets:
        - Id: reconcile
          Arn: {"Fn::GetAtt": [ReconcileFunction, Arn]}
          Input: '{"task":"resync"}'
          RetryPolicy: {MaximumRetryAttempts: 0, MaximumEventAgeInSeconds: 60}

  ResyncPermission:
    Type: AWS::Lambda::Permission
    Properties:
      FunctionName: {Ref: ReconcileFunction}
      Action: lambda:InvokeFunction
      Principal: events.amazonaws.com
      SourceArn: {"Fn::GetAtt": [ResyncRule, Arn]}

  CleanupRule:
    Type: AWS::Events::Rule
    Properties:
      Description: The hourly cleanup
      ScheduleExpression: rate(1 hour)
      Targets:
        - Id: cleanup
          Arn: {"Fn::GetAtt": [CleanupFunction, Arn]}

  CleanupPermission:
    Type: AWS::Lambda::Permission
    Properties:
      FunctionName: {Ref: CleanupFunction}
      Action: lambda:InvokeFunction
      Principal: events.amazonaws.com
      SourceArn: {"Fn::GetAtt": [CleanupRule, Arn]}

  QuotaReachedRule:
    Type: AWS::Events::Rule
    Properties:
      Description: The account has no room for another application version
      EventPattern:
        account: [{Ref: AWS::AccountId}]
        source: [beanpole]
        detail-type: [Quota Reached]
        detail:
          bucket: [{Ref: Bucket}]
      Targets:
        - Id: cleanup
          Arn: {"Fn::GetAtt": [CleanupFunction, Arn]}

  QuotaReachedPermission:
    Type: AWS::Lambda::Permission
    Properties:
      FunctionName: {Ref: CleanupFunction}
      Action: lambda:InvokeFunction
      Principal: events.amazonaws.com
      SourceArn: {"Fn::GetAtt": [QuotaReachedRule, Arn]}

  AttentionRule:
    Type: AWS::Events::Rule
    Properties:
      Description: Something needs a person
      EventPattern:
        account: [{Ref: AWS::AccountId}]
        source: [beanpole]
        detail:
          bucket: [{Ref: Bucket}]
          attention: [true]
      Targets:
        - Id: topic
          Arn: {Ref: Topic}

  # An input transformer escapes nothing, so the functions build the message.
  ChatRule:
    Type: AWS::Events::Rule
    Properties:
      Description: An event has a message for chat
      EventPattern:
        account: [{Ref: AWS::AccountId}]
        source: [beanpole]
        detail:
          bucket: [{Ref: Bucket}]
          chat:
            source: [custom]
      Targets:
        - Id: chat
          Arn: {Ref: ChatTopic}
          InputPath: $.detail.chat

  # ---- Roles
  # IAM has no match that ignores case. The endings .??p, .??P, .??r and .??R cover every spelling
  # of .zip, .war and .jar, and no manifest or template.
  # Elastic Beanstalk silently leaves out of a listing what the caller may not see, so its Describe
  # calls are never narrowed: a hidden environment would make its version look unused.

  FunctionPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Description: What all three beanpole functions may do
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Sid: Ledger
            Effect: Allow
            Action:
              - dynamodb:GetItem
              - dynamodb:Query
              - dynamodb:PutItem
              - dynamodb:UpdateItem
              - dynamodb:DeleteItem
              - dynamodb:ConditionCheckItem
            Resource: {"Fn::GetAtt": [Table, Arn]}
          - Sid: Publish
            Effect: Allow
            Action: events:PutEvents
            Resource: {"Fn::Sub": "arn:${AWS::Partition}:events:${AWS::Region}:${AWS::AccountId}:event-bus/default"}
            Condition:
              StringEquals: {"events:source": beanpole}
          - Sid: ListBucket
            Effect: Allow
            Action: [s3:GetBucketLocation, s3:GetBucketPolicy, s3:ListBucket, s3:ListBucketVersions]
            Resource: {"Fn::GetAtt": [Bucket, Arn]}
          - Sid: ReadManifests
            Effect: Allow
            Action: [s3:GetObject, s3:GetObjectVersion]
            Resource:
              - Fn::Sub: ${Bucket.Arn}/*/beanpole.yml
              - Fn::Sub: ${Bucket.Arn}/*/beanpole.yaml
          - Sid: Describe
            Effect: Allow
            Action:
              - elasticbeanstalk:DescribeApplications
              - elasticbeanstalk:DescribeApplicationVersions
              - elasticbeanstalk:DescribeEnvironments
            Resource: "*"

  RegisterRole:
    Type: AWS::IAM::Role
    Properties:
      PermissionsBoundary:
        Fn::If: [HasBoundary, {Ref: PermissionsBoundary}, {Ref: AWS::NoValue}]
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: {Service: lambda.amazonaws.com}
            Action: sts:AssumeRole
      ManagedPolicyArns:
        - Ref: FunctionPolicy
        - Fn::If: [Promotes, {Ref: SourceBundlesPolicy}, {Ref: AWS::NoValue}]
      Policies:
        - PolicyName: run
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Sid: Log
                Effect: Allow
                Action: [logs:CreateLogStream, logs:PutLogEvents]
                Resource: {"Fn::GetAtt": [RegisterLogs, Arn]}
              - Sid: TakeMessages
                Effect: Allow
                Action: [sqs:ReceiveMessage, sqs:DeleteMessage, sqs:GetQueueAttributes]
                Resource: {"Fn::GetAtt": [RegisterQueue, Arn]}
              - Sid: ReadUploads
                Effect: Allow
                Action: [s3:GetObject, s3:GetObjectVersion, s3:GetObjectTagging, s3:GetObjectVersionTagging]
                Resource: {"Fn::Sub": "${Bucket.Arn}/*/*"}
              - Sid: NeverSettings
                Effect: Deny
                Action: s3:Get*
                Resource:
                  - Fn::Sub: ${Bucket.Arn}/*/templates/*.y*ml
                  - Fn::Sub: ${Bucket.Arn}/.beanpole/settings/*
                  - Fn::Sub: ${Bucket.Arn}/.beanpole/releases/*
              - Sid: OnlyItsOwnItems
                Effect: Deny
                Action: [dynamodb:PutItem, dynamodb:UpdateItem, dynamodb:DeleteItem]
                Resource: "*"
                Condition:
                  ForAnyValue:StringNotLike:
                    dynamodb:LeadingKeys: ["UPLOAD#*", "IMPORT#*", "VERSION#*", "TALLY#*", "HISTORY#*/", "PACE#", DUE]
              - Sid: PinBundles
                Effect: Allow
                Action: [s3:Get*, s3:PutObject, s3:PutObjectTagging]
                Resource: {"Fn::Sub": "${Bucket.Arn}/.beanpole/bundles/*"}
        - Fn::If:
            - Acts
            - PolicyName: act
              PolicyDocument:
                Version: "2012-10-17"
                Statement:
                  - Sid: CreateVersions
                    Effect: Allow
                    Action: elasticbeanstalk:CreateApplicationVersion
                    Resource: {"Fn::Sub": "arn:${AWS::Partition}:elasticbeanstalk:${AWS::Region}:${AWS::AccountId}:*"}
            - Ref: AWS::NoValue

  ReconcileRole:
    Type: AWS::IAM::Role
    Properties:
      PermissionsBoundary:
        Fn::If: [HasBoundary, {Ref: PermissionsBoundary}, {Ref: AWS::NoValue}]
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: {Service: lambda.amazonaws.com}
            Action: sts:AssumeRole
      ManagedPolicyArns:
        - Ref: FunctionPolicy
        - Fn::If: [Acts, {Ref: DeployPolicy}, {Ref: AWS::NoValue}]
        - Fn::If: [HasKinds, {Ref: KindsPolicy}, {Ref: AWS::NoValue}]
        - Fn::If: [HasTopics, {Ref: TopicsPolicy}, {Ref: AWS::NoValue}]
        - Fn::If: [HasSharedLoadBalancers, {Ref: SharedLoadBalancersPolicy}, {Ref: AWS::NoValue}]
        - Fn::If: [HasBundleBuckets, {Ref: BundleBucketsPolicy}, {Ref: AWS::NoValue}]
        - Fn::If: [Promotes, {Ref: SourceOffersPolicy}, {Ref: AWS::NoValue}]
        - Fn::If: [HasExtraDeployPolicy, {Ref: ExtraDeployPolicy}, {Ref: AWS::NoValue}]
      Policies:
        - PolicyName: run
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Sid: Log
                Effect: Allow
                Action: [logs:CreateLogStream, logs:PutLogEvents]
                Resource: {"Fn::GetAtt": [ReconcileLogs, Arn]}
              - Sid: TakeMessages
                Effect: Allow
                Action: [sqs:ReceiveMessage, sqs:DeleteMessage, sqs:GetQueueAttributes]
                Resource: {"Fn::GetAtt": [ReconcileQueue, Arn]}
              - Sid: ReadTemplates
                Effect: Allow
                Action: [s3:GetObject, s3:GetObjectVersion]
                Resource:
                  - Fn::Sub: ${Bucket.Arn}/*/templates/*.yml
                  - Fn::Sub: ${Bucket.Arn}/*/templates/*.yaml
              - Sid: KeepEarlierSettings
                Effect: Allow
                Action: [s3:GetObject, s3:PutObject]
                Resource:
                  - Fn::Sub: ${Bucket.Arn}/.beanpole/settings/*
                  - Fn::Sub: ${Bucket.Arn}/.beanpole/releases/*
              - Sid: KeepOffers
                Effect: Allow
                Action: [s3:GetObject, s3:PutObject]
                Resource: {"Fn::Sub": "${Bucket.Arn}/.beanpole/shared/*"}
              - Sid: ReadAnswers
                Effect: Allow
                Action: [s3:GetObject, s3:GetObjectVersion]
                Resource: {"Fn::Sub": "${Bucket.Arn}/.beanpole/answers/*"}
              - Sid: ReadPinnedBundles
                Effect: Allow
                Action: s3:Get*
                Resource: {"Fn::Sub": "${Bucket.Arn}/.beanpole/bundles/*"}
              - Sid: Describe
                Effect: Allow
                Action:
                  - elasticbeanstalk:DescribeConfigurationOptions
                  - elasticbeanstalk:DescribeConfigurationSettings
                  - elasticbeanstalk:DescribeEnvironmentHealth
                  - elasticbeanstalk:DescribeEvents
                  - elasticbeanstalk:DescribePlatformVersion
                  - elasticbeanstalk:ListPlatform*
                  - elasticbeanstalk:ValidateConfigurationSettings
                Resource: "*"
              # Elastic Beanstalk answers those calls by reading these as the caller, in AWS's own
              # elasticbeanstalk-* buckets as well as the account's.
              - Sid: ReadBeanstalkBuckets
                Effect: Allow
                Action:
                  - s3:GetBucketLocation
                  - s3:GetBucketPolicy
                  - s3:GetObject
                  - s3:GetObjectAcl
                  - s3:GetObjectVersion
                  - s3:GetObjectVersionAcl
                  - s3:ListBucket
                Resource: {"Fn::Sub": "arn:${AWS::Partition}:s3:::elasticbeanstalk-*"}
              - Sid: DescribeDownstream
                Effect: Allow
                Action:
                  - acm:DescribeCertificate
                  - acm:ListCertificates
                  - autoscaling:Describe*
                  - cloudwatch:DescribeAlarms
                  - ec2:Describe*
                  - elasticloadbalancing:Describe*
                  - iam:ListInstanceProfiles
                  - iam:ListRoles
                  - iam:ListServerCertificates
                  - logs:DescribeLogGroups
                  - rds:DescribeDBEngineVersions
                  - rds:DescribeDBInstances
                  - rds:DescribeOrderableDBInstanceOptions
                  - sns:ListSubscriptionsByTopic
                  - sns:ListTopics
                Resource: "*"
              - Sid: ReadEnvironmentStacks
                Effect: Allow
                Action: [cloudformation:Describe*, cloudformation:GetTemplate, cloudformation:ListStackResources]
                Resource: {"Fn::Sub": "arn:${AWS::Partition}:cloudformation:${AWS::Region}:${AWS::AccountId}:stack/awseb-e-*"}
        - Fn::If:
            - Acts
            - PolicyName: act
              PolicyDocument:
                Version: "2012-10-17"
                Statement:
                  - Sid: ChangeEnvironments
                    Effect: Allow
                    Action:
                      - elasticbeanstalk:AddTags
                      - elasticbeanstalk:CreateApplication
                      - elasticbeanstalk:CreateApplicationVersion
                      - elasticbeanstalk:CreateEnvironment
                      - elasticbeanstalk:RestartAppServer
                      - elasticbeanstalk:SwapEnvironmentCNAMEs
                      - elasticbeanstalk:UpdateEnvironment
                    Resource: {"Fn::Sub": "arn:${AWS::Partition}:elasticbeanstalk:${AWS::Region}:${AWS::AccountId}:*"}
            - Ref: AWS::NoValue
        - Fn::If:
            - PassesRoles
            - PolicyName: pass-roles
              PolicyDocument:
                Version: "2012-10-17"
                Statement:
                  - Sid: PassNamedRoles
                    Effect: Allow
                    Action: [iam:GetRole, iam:PassRole]
                    Resource: {"Fn::Split": [",", {Ref: PassRoles}]}
            - Ref: AWS::NoValue

  # Elastic Beanstalk changes an environment's resources with its caller's rights. These follow
  # AWS's managed policies, held to this account and region and without their iam:PassRole.
  DeployPolicy:
    Type: AWS::IAM::ManagedPolicy
    Condition: Acts
    Properties:
      Description: What Elastic Beanstalk does on behalf of beanpole's reconcile function
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Sid: Stacks
            Effect: Allow
            Action:
              - cloudformation:CancelUpdateStack
              - cloudformation:ContinueUpdateRollback
              - cloudformation:CreateStack
              - cloudformation:DeleteStack
              - cloudformation:TagResource
              - cloudformation:UntagResource
              - cloudformation:UpdateStack
            Resource: {"Fn::Sub": "arn:${AWS::Partition}:cloudformation:${AWS::Region}:${AWS::AccountId}:stack/awseb-e-*"}
          - Sid: Bucket
            Effect: Allow
            Action: [s3:CreateBucket, s3:GetBucket*, s3:PutBucketOwnershipControls, s3:PutBucketPolicy, s3:PutBucketPublicAccessBlock]
            Resource: {"Fn::Sub": "arn:${AWS::Partition}:s3:::elasticbeanstalk-${AWS::Region}-${AWS::AccountId}"}
          - Sid: Objects
            Effect: Allow
            Action: [s3:AbortMultipartUpload, s3:DeleteObject*, s3:GetObject*, s3:PutObject*]
            Resource: {"Fn::Sub": "arn:${AWS::Partition}:s3:::elasticbeanstalk-${AWS::Region}-${AWS::AccountId}/*"}
          - Sid: NeverSavedConfigurations
            Effect: Deny
            Action: [s3:DeleteObject*, s3:PutObject*]
            Resource: {"Fn::Sub": "arn:${AWS::Partition}:s3:::elasticbeanstalk-${AWS::Region}-${AWS::AccountId}/resources/templates/*"}
          - Sid: Network
            Effect: Allow
            Action:
              - ec2:AllocateAddress
              - ec2:AssociateAddress
              - ec2:AuthorizeSecurityGroup*
              - ec2:CreateLaunchTemplate*
              - ec2:CreateSecurityGroup
              - ec2:CreateTags
              - ec2:DeleteLaunchTemplate*
              - ec2:DeleteSecurityGroup
              - ec2:DeleteTags
              - ec2:DisassociateAddress
              - ec2:GetSecurityGroupsForVpc
              - ec2:ReleaseAddress
              - ec2:RevokeSecurityGroup*
            Resource: {"Fn::Sub": "arn:${AWS::Partition}:ec2:${AWS::Region}:*:*"}
          - Sid: LaunchInstances
            Effect: Allow
            Action: ec2:RunInstances
            Resource: "*"
            Condition:
              ArnLike:
                ec2:LaunchTemplate: {"Fn::Sub": "arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:launch-template/*"}
          - Sid: ReplaceInstances
            Effect: Allow
            Action: ec2:TerminateInstances
            Resource: {"Fn::Sub": "arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:instance/*"}
            Condition:
              StringLike:
                ec2:ResourceTag/aws:cloudformation:stack-id:
                  Fn::Sub: arn:${AWS::Partition}:cloudformation:${AWS::Region}:${AWS::AccountId}:stack/awseb-e-*
          - Sid: Scaling
            Effect: Allow
            Action:
              - autoscaling:*AutoScalingGroup
              - autoscaling:*LaunchConfiguration
              - autoscaling:*LoadBalancer*
              - autoscaling:*Tags
              - autoscaling:AttachInstances
              - autoscaling:DeleteScheduledAction
              - autoscaling:DetachInstances
              - autoscaling:PutNotificationConfiguration
              - autoscaling:PutScalingPolicy
              - autoscaling:PutScheduledUpdateGroupAction
              - autoscaling:ResumeProcesses
              - autoscaling:SetDesiredCapacity
              - autoscaling:SuspendProcesses
            Resource:
              - Fn::Sub: arn:${AWS::Partition}:autoscaling:${AWS::Region}:${AWS::AccountId}:autoScalingGroup:*:autoScalingGroupName/awseb-e-*
              - Fn::Sub: arn:${AWS::Partition}:autoscaling:${AWS::Region}:${AWS::AccountId}:launchConfiguration:*:launchConfigurationName/awseb-e-*
          - Sid: ScalingPolicies
            Effect: Allow
            Action: autoscaling:DeletePolicy
            Resource: "*"
          - Sid: ScalingAlarms
            Effect: Allow
            Action: [cloudwatch:DeleteAlarms, cloudwatch:PutMetricAlarm]
            Resource: {"Fn::Sub": "arn:${AWS::Partition}:cloudwatch:${AWS::Region}:${AWS::AccountId}:alarm:awseb-*"}
          - Sid: LoadBalancers
            Effect: Allow
            Action:
              - elasticloadbalancing:*LoadBalancer*
              - elasticloadbalancing:*Tags
              - elasticloadbalancing:ConfigureHealthCheck
              - elasticloadbalancing:Create*
              - elasticloadbalancing:Delete*
              - elasticloadbalancing:Deregister*
              - elasticloadbalancing:Modify*
              - elasticloadbalancing:Register*
              - elasticloadbalancing:Set*
            Resource: {"Fn::Sub": "arn:${AWS::Partition}:elasticloadbalancing:${AWS::Region}:${AWS::AccountId}:*/awseb-*"}
          - Sid: LogStreaming
            Effect: Allow
            Action: [logs:CreateLogGroup, logs:DeleteLogGroup, logs:PutRetentionPolicy]
            Resource: {"Fn::Sub": "arn:${AWS::Partition}:logs:${AWS::Region}:${AWS::AccountId}:log-group:/aws/elasticbeanstalk/*"}
          - Sid: ServiceLinkedRole
            Effect: Allow
            Action: iam:CreateServiceLinkedRole
            Resource:
              - Fn::Sub: arn:${AWS::Partition}:iam::${AWS::AccountId}:role/aws-service-role/autoscaling.amazonaws.com/*
              - Fn::Sub: arn:${AWS::Partition}:iam::${AWS::AccountId}:role/aws-service-role/*elasticbeanstalk.amazonaws.com/*
              - Fn::Sub: arn:${AWS::Partition}:iam::${AWS::AccountId}:role/aws-service-role/elasticloadbalancing.amazonaws.com/*

  # These follow AWS's add-on policies for Elastic Beanstalk, held to this account and region, and to
  # Beanstalk's names. Each list has a policy of its own, so that the longest fits IAM's limit.
  KindsPolicy:
    Type: AWS::IAM::ManagedPolicy
    Condition: HasKinds
    Properties:
      Description: What some kinds of environment need besides
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Fn::If:
              - HasWorkers
              - Sid: WorkerQueues
                Effect: Allow
                Action:
                  - sqs:CreateQueue
                  - sqs:DeleteQueue
                  - sqs:GetQueueAttributes
                  - sqs:SetQueueAttributes
                  - sqs:TagQueue
                Resource:
                  - Fn::Sub: arn:${AWS::Partition}:sqs:${AWS::Region}:${AWS::AccountId}:awseb-e-*
              - Ref: AWS::NoValue
          - Fn::If:
              - HasWorkers
              - Sid: WorkerTables
                Effect: Allow
                Action:
                  - dynamodb:CreateTable
                  - dynamodb:DeleteTable
                  - dynamodb:DescribeTable
                  - dynamodb:TagResource
                Resource:
                  - Fn::Sub: arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/awseb-e-*
              - Ref: AWS::NoValue
          # Older coupled databases have a generated name that begins with "aa".
          - Fn::If:
              - HasDatabases
              - Sid: Databases
                Effect: Allow
                Action:
                  - rds:*DBSubnetGroup
                  - rds:AddTagsToResource
                  - rds:AuthorizeDBSecurityGroupIngress
                  - rds:CreateDBInstance
                  - rds:CreateDBSecurityGroup
                  - rds:CreateDBSnapshot
                  - rds:DeleteDBInstance
                  - rds:DeleteDBSecurityGroup
                  - rds:ModifyDBInstance
                  - rds:RestoreDBInstanceFromDBSnapshot
                Resource:
                  - Fn::Sub: arn:${AWS::Partition}:rds:${AWS::Region}:${AWS::AccountId}:db:awseb-e-*
                  - Fn::Sub: arn:${AWS::Partition}:rds:${AWS::Region}:${AWS::AccountId}:db:aa????????????*
                  - Fn::Sub: arn:${AWS::Partition}:rds:${AWS::Region}:${AWS::AccountId}:secgrp:awseb-e-*
                  - Fn::Sub: arn:${AWS::Partition}:rds:${AWS::Region}:${AWS::AccountId}:subgrp:awseb-e-*
                  - Fn::Sub: arn:${AWS::Partition}:rds:${AWS::Region}:${AWS::AccountId}:snapshot:*
              - Ref: AWS::NoValue
          - Fn::If:
              - HasEcs
              - Sid: EcsTasks
                Effect: Allow
                Action:
                  - ecs:CreateCluster
                  - ecs:DeregisterTaskDefinition
                  - ecs:Describe*
                  - ecs:List*
                  - ecs:RegisterTaskDefinition
                Resource: "*"
              - Ref: AWS::NoValue
          - Fn::If:
              - HasEcs
              - Sid: EcsClusters
                Effect: Allow
                Action:
                  - ecs:DeleteCluster
                  - ecs:TagResource
                Resource:
                  - Fn::Sub: arn:${AWS::Partition}:ecs:${AWS::Region}:${AWS::AccountId}:cluster/awseb-*
                  - Fn::Sub: arn:${AWS::Partition}:ecs:${AWS::Region}:${AWS::AccountId}:task-definition/awseb-*
              - Ref: AWS::NoValue
          - Fn::If:
              - HasNotifications
              - Sid: Notifications
                Effect: Allow
                Action:
                  - sns:CreateTopic
                  - sns:DeleteTopic
                  - sns:GetTopicAttributes
                  - sns:Publish
                  - sns:SetTopicAttributes
                  - sns:Subscribe
                  - sns:Unsubscribe
                Resource:
                  - Fn::Sub: arn:${AWS::Partition}:sns:${AWS::Region}:${AWS::AccountId}:ElasticBeanstalkNotifications-*
              - Ref: AWS::NoValue

  TopicsPolicy:
    Type: AWS::IAM::ManagedPolicy
    Condition: HasTopics
    Properties:
      Description: The topics of yours that environments send notifications to
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: [sns:GetTopicAttributes, sns:Publish, sns:Subscribe, sns:Unsubscribe]
            Resource: {"Fn::Split": [",", {Ref: NotificationTopics}]}

  SharedLoadBalancersPolicy:
    Type: AWS::IAM::ManagedPolicy
    Condition: HasSharedLoadBalancers
    Properties:
      Description: The rules of the load balancers that environments share
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action:
              - elasticloadbalancing:*Rule
              - elasticloadbalancing:*Tags
              - elasticloadbalancing:SetRulePriorities
              - elasticloadbalancing:SetSecurityGroups
            # Each ...:loadbalancer/PATH becomes ...:*/PATH*, which covers its listeners and their rules.
            Resource:
              Fn::Split:
                - ","
                - Fn::Join:
                    - ""
                    - - Fn::Join:
                          - "*,"
                          - Fn::Split:
                              - ","
                              - Fn::Join: [":*/", {"Fn::Split": [":loadbalancer/", {Ref: SharedLoadBalancers}]}]
                      - "*"

  BundleBucketsPolicy:
    Type: AWS::IAM::ManagedPolicy
    Condition: HasBundleBuckets
    Properties:
      Description: The buckets of yours that hold bundles which a rollback may need
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: s3:GetBucketLocation
            Resource: {"Fn::Split": [",", {Ref: BundleBuckets}]}
          - Effect: Allow
            Action: s3:GetObject*
            # Each ARN, with /* after it.
            Resource:
              Fn::Split:
                - ","
                - Fn::Join: ["", [{"Fn::Join": ["/*,", {"Fn::Split": [",", {Ref: BundleBuckets}]}]}, "/*"]]

  # Each of these two names every bucket of PromoteFrom, with one prefix after it.
  SourceOffersPolicy:
    Type: AWS::IAM::ManagedPolicy
    Condition: Promotes
    Properties:
      Description: The offers of the stacks that this one promotes from
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: s3:GetObject
            Resource:
              Fn::Split:
                - ","
                - Fn::Join:
                    - ""
                    - - Fn::Join: ["/.beanpole/shared/*,", {"Fn::Split": [",", {Ref: PromoteFrom}]}]
                      - /.beanpole/shared/*

  SourceBundlesPolicy:
    Type: AWS::IAM::ManagedPolicy
    Condition: Promotes
    Properties:
      Description: The bundles of the stacks that this one promotes from
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: s3:GetObject
            Resource:
              Fn::Split:
                - ","
                - Fn::Join:
                    - ""
                    - - Fn::Join: ["/.beanpole/bundles/*,", {"Fn::Split": [",", {Ref: PromoteFrom}]}]
                      - /.beanpole/bundles/*

  # The same Deny that `install` adds to the policy of Beanstalk's bucket, which no stack can share.
  # A role is global, so the name has the region.
  SavedConfigurationsDeny:
    Type: AWS::IAM::Policy
    Condition: ProtectsRoles
    Properties:
      PolicyName: {"Fn::Sub": "${AWS::StackName}-${AWS::Region}-saved-configurations"}
      Roles: {"Fn::Split": [",", {Ref: ProtectedRoles}]}
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Sid: InstancesCannotWriteSavedConfigurations
            Effect: Deny
            Action: [s3:PutObject, s3:DeleteObject, s3:DeleteObjectVersion]
            Resource: {"Fn::Sub": "arn:${AWS::Partition}:s3:::elasticbeanstalk-${AWS::Region}-${AWS::AccountId}/resources/templates/*"}

  CleanupRole:
    Type: AWS::IAM::Role
    Properties:
      PermissionsBoundary:
        Fn::If: [HasBoundary, {Ref: PermissionsBoundary}, {Ref: AWS::NoValue}]
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: {Service: lambda.amazonaws.com}
            Action: sts:AssumeRole
      ManagedPolicyArns:
        - Ref: FunctionPolicy
      Policies:
        - PolicyName: run
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Sid: Log
                Effect: Allow
                Action: [logs:CreateLogStream, logs:PutLogEvents]
                Resource: {"Fn::GetAtt": [CleanupLogs, Arn]}
              - Sid: Describe
                Effect: Allow
                Action:
                  - elasticbeanstalk:DescribeAccountAttributes
                  - elasticbeanstalk:DescribeEvents
                  - elasticbeanstalk:DescribeInstancesHealth
                Resource: "*"
        - Fn::If:
            - Acts
            - PolicyName: act
              PolicyDocument:
                Version: "2012-10-17"
                Statement:
                  - Sid: DeleteVersions
                    Effect: Allow
                    Action: elasticbeanstalk:DeleteApplicationVersion
                    Resource: {"Fn::Sub": "arn:${AWS::Partition}:elasticbeanstalk:${AWS::Region}:${AWS::AccountId}:*"}
                  - Sid: DeleteBundles
                    Effect: Allow
                    Action: s3:DeleteObjectVersion
                    Resource: {"Fn::Sub": "${Bucket.Arn}/*/*"}
                  - Sid: NeverConfiguration
                    Effect: Deny
                    Action: s3:DeleteObjectVersion
                    Resource: [{"Fn::Sub": "${Bucket.Arn}/*.y*ml"}, {"Fn::Sub": "${Bucket.Arn}/.beanpole/settings/*"}]
                  # The deletion of a version would put an earlier offer or a later answer in force.
                  - Sid: NeverEvidence
                    Effect: Deny
                    Action: s3:DeleteObjectVersion
                    Resource: [{"Fn::Sub": "${Bucket.Arn}/.beanpole/shared/*"}, {"Fn::Sub": "${Bucket.Arn}/.beanpole/answers/*"}]
            - Ref: AWS::NoValue

  # ---- Policies for people and pipelines

  UploaderPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Description: Upload bundles to beanpole and follow their rollout
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Sid: Upload
            Effect: Allow
            Action: [s3:PutObject, s3:AbortMultipartUpload, s3:ListMultipartUploadParts]
            Resource:
              - Fn::Sub: ${Bucket.Arn}/*/*.??p
              - Fn::Sub: ${Bucket.Arn}/*/*.??P
              - Fn::Sub: ${Bucket.Arn}/*/*.??r
              - Fn::Sub: ${Bucket.Arn}/*/*.??R
              - Fn::Sub: ${Bucket.Arn}/*/*Dockerfile
              - Fn::Sub: ${Bucket.Arn}/*/*Dockerrun.aws.json
          # A Deny on all of .beanpole/ would cancel AnswerPolicy. This one covers every other folder
          # there, and every name that Upload allows.
          - Sid: NeverBeanpolesOwn
            Effect: Deny
            Action: [s3:PutObject, s3:DeleteObject]
            Resource:
              - Fn::Sub: ${Bucket.Arn}/.beanpole/bundles/*
              - Fn::Sub: ${Bucket.Arn}/.beanpole/releases/*
              - Fn::Sub: ${Bucket.Arn}/.beanpole/settings/*
              - Fn::Sub: ${Bucket.Arn}/.beanpole/shared/*
              - Fn::Sub: ${Bucket.Arn}/.beanpole/*.??p
              - Fn::Sub: ${Bucket.Arn}/.beanpole/*.??P
              - Fn::Sub: ${Bucket.Arn}/.beanpole/*.??r
              - Fn::Sub: ${Bucket.Arn}/.beanpole/*.??R
              - Fn::Sub: ${Bucket.Arn}/.beanpole/*Dockerfile
              - Fn::Sub: ${Bucket.Arn}/.beanpole/*Dockerrun.aws.json
          - Sid: FindStack
            Effect: Allow
            Action: cloudformation:DescribeStacks
            Resource: {Ref: AWS::StackId}
          - Sid: ListBucket
            Effect: Allow
            Action: [s3:ListBucket, s3:ListBucketVersions]
            Resource: {"Fn::GetAtt": [Bucket, Arn]}
          - Sid: ReadManifests
            Effect: Allow
            Action: [s3:GetObject, s3:GetObjectVersion]
            Resource:
              - Fn::Sub: ${Bucket.Arn}/*/beanpole.yml
              - Fn::Sub: ${Bucket.Arn}/*/beanpole.yaml
          - Sid: ReadLedger
            Effect: Allow
            Action: [dynamodb:GetItem, dynamodb:Query]
            Resource: {"Fn::GetAtt": [Table, Arn]}
          - Sid: Describe
            Effect: Allow
            Action: [elasticbeanstalk:DescribeEnvironments, elasticbeanstalk:DescribeEvents]
            Resource: "*"

  AnswerPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Description: Answer beanpole's checks
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Sid: Answer
            Effect: Allow
            Action: s3:PutObject
            Resource: {"Fn::Sub": "${Bucket.Arn}/.beanpole/answers/*.json"}

  ViewerPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Description: Run beanpole plan, status, history and export, and change nothing
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: cloudformation:DescribeStacks
            Resource: {Ref: AWS::StackId}
          - Effect: Allow
            Action: [dynamodb:GetItem, dynamodb:Query]
            Resource: {"Fn::GetAtt": [Table, Arn]}
          - Effect: Allow
            Action: [s3:ListBucket, s3:ListBucketVersions]
            Resource: {"Fn::GetAtt": [Bucket, Arn]}
          - Effect: Allow
            Action: [s3:GetObject, s3:GetObjectVersion]
            Resource:
              - Fn::Sub: ${Bucket.Arn}/*/beanpole.y*ml
              - Fn::Sub: ${Bucket.Arn}/*/templates/*.y*ml
          # For `beanpole diff`. An outline holds no secret, unlike the values beside it.
          - Effect: Allow
            Action: s3:GetObject
            Resource: {"Fn::Sub": "${Bucket.Arn}/.beanpole/releases/*.outline"}
          - Effect: Allow
            Action: s3:GetObject
            Resource: {"Fn::Sub": "${Bucket.Arn}/.beanpole/shared/*"}
          - Effect: Allow
            Action:
              - elasticbeanstalk:DescribeAccountAttributes
              - elasticbeanstalk:DescribeApplications
              - elasticbeanstalk:DescribeApplicationVersions
              - elasticbeanstalk:DescribeConfigurationOptions
              - elasticbeanstalk:DescribeConfigurationSettings
              - elasticbeanstalk:DescribeEnvironmentHealth
              - elasticbeanstalk:DescribeEnvironments
              - elasticbeanstalk:DescribeEvents
              - elasticbeanstalk:DescribeInstancesHealth
              - elasticbeanstalk:DescribePlatformVersion
              - elasticbeanstalk:ListPlatform*
              - elasticbeanstalk:ValidateConfigurationSettings
            Resource: "*"
          # Elastic Beanstalk answers those calls by reading these as the caller.
          - Effect: Allow
            Action:
              - s3:GetBucketLocation
              - s3:GetBucketPolicy
              - s3:GetObject
              - s3:GetObjectAcl
              - s3:GetObjectVersion
              - s3:GetObjectVersionAcl
              - s3:ListBucket
            Resource: {"Fn::Sub": "arn:${AWS::Partition}:s3:::elasticbeanstalk-*"}
          - Effect: Allow
            Action:
              - acm:DescribeCertificate
              - acm:ListCertificates
              - autoscaling:Describe*
              - cloudwatch:DescribeAlarms
              - ec2:Describe*
              - elasticloadbalancing:Describe*
              - iam:ListInstanceProfiles
              - iam:ListRoles
              - iam:ListServerCertificates
              - logs:DescribeLogGroups
              - rds:DescribeDBEngineVersions
              - rds:DescribeDBInstances
              - rds:DescribeOrderableDBInstanceOptions
              - sns:ListSubscriptionsByTopic
              - sns:ListTopics
            Resource: "*"
          - Effect: Allow
            Action: [cloudformation:Describe*, cloudformation:GetTemplate, cloudformation:ListStackResources]
            Resource: {"Fn::Sub": "arn:${AWS::Partition}:cloudformation:${AWS::Region}:${AWS::AccountId}:stack/awseb-e-*"}

  # Its statements have no Sid, which would count towards IAM's 6,144 characters.
  OperatorPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Description: Use the beanpole command, and write manifests, templates and bundles
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: events:PutEvents
            Resource: {"Fn::Sub": "arn:${AWS::Partition}:events:${AWS::Region}:${AWS::AccountId}:event-bus/default"}
            Condition:
              StringEquals: {"events:source": beanpole}
          - Effect: Allow
            Action: s3:Get*
            Resource: {"Fn::Sub": "${Bucket.Arn}/*"}
          - Effect: Allow
            Action: [s3:PutObject, s3:AbortMultipartUpload, s3:ListMultipartUploadParts]
            Resource:
              - Fn::Sub: ${Bucket.Arn}/*/*.??p
              - Fn::Sub: ${Bucket.Arn}/*/*.??P
              - Fn::Sub: ${Bucket.Arn}/*/*.??r
              - Fn::Sub: ${Bucket.Arn}/*/*.??R
              - Fn::Sub: ${Bucket.Arn}/*/*Dockerfile
              - Fn::Sub: ${Bucket.Arn}/*/*Dockerrun.aws.json
              - Fn::Sub: ${Bucket.Arn}/.beanpole/answers/*.json
          - Effect: Allow
            Action: [s3:PutObject, s3:DeleteObject]
            Resource:
              - Fn::Sub: ${Bucket.Arn}/*/beanpole.y*ml
              - Fn::Sub: ${Bucket.Arn}/*/templates/*.y*ml
          - Effect: Deny
            Action: s3:*
            Resource: {"Fn::Sub": "${Bucket.Arn}/.beanpole/settings/*"}
          - Effect: Deny
            Action: s3:Get*
            Resource: {"Fn::Sub": "${Bucket.Arn}/.beanpole/releases/*.json"}
          # For `beanpole cleanup`.
          - Effect: Allow
            Action: s3:DeleteObjectVersion
            Resource: {"Fn::Sub": "${Bucket.Arn}/*/*"}
          - Effect: Deny
            Action: s3:DeleteObjectVersion
            Resource: [{"Fn::Sub": "${Bucket.Arn}/*.y*ml"}, {"Fn::Sub": "${Bucket.Arn}/.beanpole/shared/*"}]
          # These are bundles/, releases/, settings/ and shared/: every folder there but answers/.
          - Effect: Deny
            Action: [s3:PutObject, s3:DeleteObject]
            Resource:
              - Fn::Sub: ${Bucket.Arn}/.beanpole/b*
              - Fn::Sub: ${Bucket.Arn}/.beanpole/r*
              - Fn::Sub: ${Bucket.Arn}/.beanpole/s*
          # For `beanpole logs`, with the next.
          - Effect: Allow
            Action: [s3:DeleteObject, s3:PutObjectAcl]
            Resource: {"Fn::Sub": "arn:${AWS::Partition}:s3:::elasticbeanstalk-${AWS::Region}-${AWS::AccountId}/resources/environments/logs/*"}
          - Effect: Allow
            Action:
              - s3:GetBucketLocation
              - s3:GetBucketPolicy
              - s3:GetObject
              - s3:GetObjectAcl
              - s3:GetObjectVersion
              - s3:GetObjectVersionAcl
              - s3:ListBucket
            Resource: {"Fn::Sub": "arn:${AWS::Partition}:s3:::elasticbeanstalk-*"}
          - Effect: Allow
            Action:
              - acm:DescribeCertificate
              - acm:ListCertificates
              - autoscaling:Describe*
              - cloudtrail:DescribeTrails
              - cloudtrail:GetTrailStatus
              - cloudwatch:DescribeAlarms
              - ec2:Describe*
              - elasticbeanstalk:DescribeAccountAttributes
              - elasticbeanstalk:DescribeApplications
              - elasticbeanstalk:DescribeApplicationVersions
              - elasticbeanstalk:DescribeConfigurationOptions
              - elasticbeanstalk:DescribeConfigurationSettings
              - elasticbeanstalk:DescribeEnvironmentHealth
              - elasticbeanstalk:DescribeEnvironments
              - elasticbeanstalk:DescribeEvents
              - elasticbeanstalk:DescribeInstancesHealth
              - elasticbeanstalk:DescribePlatformVersion
              - elasticbeanstalk:ListPlatform*
              - elasticbeanstalk:RequestEnvironmentInfo
              - elasticbeanstalk:RetrieveEnvironmentInfo
              - elasticbeanstalk:ValidateConfigurationSettings
              - elasticloadbalancing:Describe*
              - iam:ListInstanceProfiles
              - iam:ListRoles
              - iam:ListServerCertificates
              - logs:DescribeLogGroups
              - rds:DescribeDBEngineVersions
              - rds:DescribeDBInstances
              - rds:DescribeOrderableDBInstanceOptions
              - sns:ListSubscriptionsByTopic
              - sns:ListTopics
            Resource: "*"
          - Effect: Allow
            Action: [cloudformation:Describe*, cloudformation:GetTemplate, cloudformation:ListStackResources]
            Resource: {"Fn::Sub": "arn:${AWS::Partition}:cloudformation:${AWS::Region}:${AWS::AccountId}:stack/awseb-e-*"}
          - Effect: Allow
            Action: [elasticbeanstalk:CreateApplicationVersion, elasticbeanstalk:DeleteApplicationVersion]
            Resource: {"Fn::Sub": "arn:${AWS::Partition}:elasticbeanstalk:${AWS::Region}:${AWS::AccountId}:*"}
          # The stack's own resources share one statement, so that each ARN is spelt once.
          - Effect: Allow
            Action:
              - cloudformation:DescribeStackResources
              - cloudformation:DescribeStacks
              - dynamodb:ConditionCheckItem
              - dynamodb:DeleteItem
              - dynamodb:DescribeContinuousBackups
              - dynamodb:DescribeTable
              - dynamodb:GetItem
              - dynamodb:PutItem
              - dynamodb:Query
              - dynamodb:UpdateItem
              - s3:GetBucketLocation
              - s3:GetBucketNotification
              - s3:GetBucketPolicy
              - s3:GetBucketVersioning
              - s3:ListBucket
              - s3:ListBucketVersions
              - sqs:GetQueueAttributes
            Resource:
              - Ref: AWS::StackId
              - Fn::GetAtt: [Table, Arn]
              - Fn::GetAtt: [Bucket, Arn]
              - Fn::GetAtt: [RegisterQueue, Arn]
              - Fn::GetAtt: [RegisterDeadLetters, Arn]
              - Fn::GetAtt: [ReconcileQueue, Arn]
              - Fn::GetAtt: [ReconcileDeadLetters, Arn]
          # CloudFormation shortens the stack's name in a rule's, so no prefix is certain to match.
          - Effect: Allow
            Action: [events:DescribeRule, events:ListTargetsByRule]
            Resource: {"Fn::Sub": "arn:${AWS::Partition}:events:${AWS::Region}:${AWS::AccountId}:rule/*"}

  # ---- Monitoring

  # Neither EventBridge nor CloudWatch can publish to a topic under the AWS managed key.
  Topic:
    Type: AWS::SNS::Topic
    Properties:
      DisplayName: beanpole

  TopicPolicy:
    Type: AWS::SNS::TopicPolicy
    Properties:
      Topics: [{Ref: Topic}]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          # EventBridge does not support conditions in a topic's policy.
          - Sid: Events
            Effect: Allow
            Principal: {Service: events.amazonaws.com}
            Action: sns:Publish
            Resource: {Ref: Topic}
          - Sid: Alarms
            Effect: Allow
            Principal: {Service: cloudwatch.amazonaws.com}
            Action: sns:Publish
            Resource: {Ref: Topic}
            Condition:
              StringEquals:
                aws:SourceAccount: {Ref: AWS::AccountId}

  ChatTopic:
    Type: AWS::SNS::Topic

  ChatTopicPolicy:
    Type: AWS::SNS::TopicPolicy
    Properties:
      Topics: [{Ref: ChatTopic}]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Sid: Events
            Effect: Allow
            Principal: {Service: events.amazonaws.com}
            Action: sns:Publish
            Resource: {Ref: ChatTopic}

  RegisterDeadLettersAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: Register gave up on a message. Run beanpole doctor.
      Namespace: AWS/SQS
      MetricName: ApproximateNumberOfMessagesVisible
      Dimensions: [{Name: QueueName, Value: {"Fn::GetAtt": [RegisterDeadLetters, QueueName]}}]
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [{Ref: Topic}]

  ReconcileDeadLettersAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: Reconcile gave up on a message. Run beanpole doctor.
      Namespace: AWS/SQS
      MetricName: ApproximateNumberOfMessagesVisible
      Dimensions: [{Name: QueueName, Value: {"Fn::GetAtt": [ReconcileDeadLetters, QueueName]}}]
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [{Ref: Topic}]

  RolloutsFailedAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: A rollout failed. Run beanpole status.
      Namespace: beanpole
      MetricName: RolloutsFailed
      Dimensions: [{Name: Bucket, Value: {Ref: Bucket}}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [{Ref: Topic}]

  RegisterErrorsAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: The register function failed or timed out. Read its log.
      Namespace: AWS/Lambda
      MetricName: Errors
      Dimensions: [{Name: FunctionName, Value: {Ref: RegisterFunction}}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [{Ref: Topic}]

  ReconcileErrorsAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: The reconcile function failed or timed out. Read its log.
      Namespace: AWS/Lambda
      MetricName: Errors
      Dimensions: [{Name: FunctionName, Value: {Ref: ReconcileFunction}}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [{Ref: Topic}]

  CleanupErrorsAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: The cleanup function failed or timed out. Read its log.
      Namespace: AWS/Lambda
      MetricName: Errors
      Dimensions: [{Name: FunctionName, Value: {Ref: CleanupFunction}}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [{Ref: Topic}]

  Dashboard:
    Type: AWS::CloudWatch::Dashboard
    Properties:
      # Dashboard names are shared by all regions.
      DashboardName: {"Fn::Sub": "${AWS::StackName}-${AWS::Region}"}
      DashboardBody:
        Fn::Sub: |
          {"widgets": [
            {"type": "metric", "x": 0, "y": 0, "width": 12, "height": 6, "properties": {
              "title": "Rollouts", "region": "${AWS::Region}", "stat": "Sum", "period": 300, "metrics": [
              ["beanpole", "RolloutsStarted", "Bucket", "${Bucket}"],
              ["beanpole", "RolloutsSucceeded", "Bucket", "${Bucket}"],
              ["beanpole", "RolloutsFailed", "Bucket", "${Bucket}"],
              ["beanpole", "Rollbacks", "Bucket", "${Bucket}"]]}},
            {"type": "metric", "x": 12, "y": 0, "width": 12, "height": 6, "properties": {
              "title": "Drift and refusals", "region": "${AWS::Region}", "stat": "Sum", "period": 300, "metrics": [
              ["beanpole", "Drifts", "Bucket", "${Bucket}"],
              ["beanpole", "Refusals", "Bucket", "${Bucket}"]]}},
            {"type": "metric", "x": 0, "y": 6, "width": 12, "height": 6, "properties": {
              "title": "Versions", "region": "${AWS::Region}", "stat": "Sum", "period": 300, "metrics": [
              ["beanpole", "VersionsRegistered", "Bucket", "${Bucket}"],
              ["beanpole", "VersionsDeleted", "Bucket", "${Bucket}"]]}},
            {"type": "metric", "x": 12, "y": 6, "width": 12, "height": 6, "properties": {
              "title": "Waiting messages and dead letters", "region": "${AWS::Region}", "stat": "Maximum", "period": 300, "metrics": [
              ["AWS/SQS", "ApproximateNumberOfMessagesVisible", "QueueName", "${RegisterQueue.QueueName}"],
              ["AWS/SQS", "ApproximateNumberOfMessagesVisible", "QueueName", "${ReconcileQueue.QueueName}"],
              ["AWS/SQS", "ApproximateNumberOfMessagesVisible", "QueueName", "${RegisterDeadLetters.QueueName}"],
              ["AWS/SQS", "ApproximateNumberOfMessagesVisible", "QueueName", "${ReconcileDeadLetters.QueueName}"]]}},
            {"type": "metric", "x": 0, "y": 12, "width": 12, "height": 6, "properties": {
              "title": "Function errors", "region": "${AWS::Region}", "stat": "Sum", "period": 300, "metrics": [
              ["AWS/Lambda", "Errors", "FunctionName", "${RegisterFunction}"],
              ["AWS/Lambda", "Errors", "FunctionName", "${ReconcileFunction}"],
              ["AWS/Lambda", "Errors", "FunctionName", "${CleanupFunction}"]]}},
            {"type": "metric", "x": 12, "y": 12, "width": 12, "height": 6, "properties": {
              "title": "Function duration", "region": "${AWS::Region}", "stat": "Maximum", "period": 300, "metrics": [
              ["AWS/Lambda", "Duration", "FunctionName", "${RegisterFunction}"],
              ["AWS/Lambda", "Duration", "FunctionName", "${ReconcileFunction}"],
              ["AWS/Lambda", "Duration", "FunctionName", "${CleanupFunction}"]]}}
          ]}

Outputs:
  Bucket:
    Description: Where bundles, manifests and templates go (BEANPOLE_BUCKET)
    Value: {Ref: Bucket}
  Table:
    Description: The ledger (BEANPOLE_TABLE)
    Value: {Ref: Table}
  Topic:
    Description: Subscribe to this to hear of what needs a person
    Value: {Ref: Topic}
  ChatTopic:
    Description: Give this to Amazon Q Developer in chat applications, for Slack or Teams
    Value: {Ref: ChatTopic}
  ViewerPolicy:
    Description: The policy for a pull request that runs beanpole plan
    Value: {Ref: ViewerPolicy}
  UploaderPolicy:
    Description: The policy for a pipeline that uploads bundles
    Value: {Ref: UploaderPolicy}
  AnswerPolicy:
    Description: The policy for whatever answers checks
    Value: {Ref: AnswerPolicy}
  OperatorPolicy:
    Description: The policy for people who use the beanpole command
    Value: {Ref: OperatorPolicy}
  RegisterDeadLetters:
    Description: URL of the queue of messages that register gave up on
    Value: {Ref: RegisterDeadLetters}
  ReconcileDeadLetters:
    Description: URL of the queue of messages that reconcile gave up on
    Value: {Ref: ReconcileDeadLetters}
  Dashboard:
    Description: Name of the CloudWatch dashboard
    Value: {Ref: Dashboard}
  ObserveOnly:
    Description: Whether the functions only plan and report
    Value: {Ref: ObserveOnly}
  ProtectSaved:
    Description: Whether beanpole install, or the Terraform module, adds the Deny on saved configurations
    Value: {Ref: ProtectSaved}
  ManagedByTerraform:
    Description: Whether the Terraform module owns the stack
    Value: {"Fn::If": [HasTerraformDigest, "true", "false"]}
  Version:
    Description: The release of beanpole
    Value: "0.3.0"
  LedgerFormat:
    Description: The format that it writes. A release that reads only earlier ones is not installed over it
    Value: "3"
