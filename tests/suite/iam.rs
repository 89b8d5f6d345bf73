//! Enough of IAM to hold the sandbox's calls against the policies in `infra/template.yaml`.

use std::collections::BTreeSet;

use beanpole::sandbox::{Call, Sandbox, Service, Stack};
use serde_json::Value;

/// A caller whose name joins several of these with `+` has all their policies.
pub const CALLERS: [(&str, &str); 7] = [
    ("register", "RegisterRole"),
    ("reconcile", "ReconcileRole"),
    ("cleanup", "CleanupRole"),
    ("uploader", "UploaderPolicy"),
    ("answerer", "AnswerPolicy"),
    ("viewer", "ViewerPolicy"),
    ("operator", "OperatorPolicy"),
];

pub struct Rights(Vec<Value>);

impl Rights {
    pub fn of(stack: &Stack, caller: &str) -> Self {
        Self(caller.split('+').flat_map(|part| Self::of_one(stack, part).0).collect())
    }

    /// What the policy of a stack's bucket lets another account do over TLS.
    pub fn shared(stack: &Stack, account: &str) -> Self {
        let policy = &stack.resource("BucketPolicy").unwrap().properties["PolicyDocument"];
        let applies = |statement: &&Value| {
            let principal = &statement["Principal"];
            (principal == "*" || any(&principal["AWS"], account))
                && statement["Condition"]["Bool"]["aws:SecureTransport"] != "false"
        };
        Self(each(&policy["Statement"]).filter(applies).cloned().collect())
    }

    fn of_one(stack: &Stack, caller: &str) -> Self {
        let (_, id) = CALLERS.iter().find(|(name, _)| *name == caller).unwrap();
        let own = &stack.resource(id).unwrap().properties;
        let attached = each(&own["ManagedPolicyArns"]).map(|arn| {
            &stack.resources().iter().find(|policy| *arn == policy.physical_id).unwrap().properties
        });
        let policies = [own].into_iter().chain(each(&own["Policies"])).chain(attached);
        Self(
            policies
                .flat_map(|policy| each(&policy["PolicyDocument"]["Statement"]))
                .cloned()
                .collect(),
        )
    }

    /// A condition is taken to hold for an Allow only if it is one that our calls always meet.
    /// An item's `resource` is the table's ARN, a space and its partition key.
    pub fn allow(&self, action: &str, resource: &str) -> bool {
        let item = resource.split_once(' ').filter(|_| action.starts_with("dynamodb:"));
        let (resource, key) = item.unwrap_or((resource, ""));
        let applies = |statement: &&Value| {
            let unless = &statement["Condition"]["ForAnyValue:StringNotLike"];
            any(&statement["Action"], action)
                && !any(&unless["dynamodb:LeadingKeys"], key)
                && match statement.get("NotResource") {
                    Some(excepted) => !any(excepted, resource),
                    None => any(&statement["Resource"], resource),
                }
        };
        let holds = |condition: &Value| {
            condition.is_null() || condition["StringEquals"]["events:source"] == "beanpole"
        };
        let applying = || self.0.iter().filter(applies);
        applying().all(|statement| statement["Effect"] == "Allow")
            && applying().any(|s| holds(&s["Condition"]))
    }

    /// Whether any statement allows the action, on whatever resource and condition.
    pub fn mention(&self, action: &str) -> bool {
        self.0
            .iter()
            .any(|statement| statement["Effect"] == "Allow" && any(&statement["Action"], action))
    }

    pub fn actions(&self) -> BTreeSet<&str> {
        let allowing = self.0.iter().filter(|statement| statement["Effect"] == "Allow");
        allowing
            .flat_map(|statement| each(&statement["Action"]))
            .filter_map(Value::as_str)
            .collect()
    }
}

/// Holds each call against its caller's policies, and against the policy of another stack's bucket.
pub fn assert_allowed(sandbox: &Sandbox) {
    let (stack, calls, linked) = (sandbox.stack(), sandbox.calls(), sandbox.linked());
    let is_known = |name: &str| CALLERS.iter().any(|(known, _)| *known == name);
    let callers = BTreeSet::from_iter(calls.iter().map(|call| call.caller.as_str()));
    let (account, region) = (sandbox.account(), sandbox.region());
    for caller in callers.into_iter().filter(|caller| caller.split('+').all(is_known)) {
        let rights = Rights::of(&stack, caller);
        let calls = calls.iter().filter(|call| call.caller == caller);
        for (action, resource) in
            calls.flat_map(|call| needs(call, &stack, &region)).collect::<BTreeSet<_>>()
        {
            let source = linked.iter().find(|it| Some(&*it.bucket()) == bucket_of(&resource));
            // A side that was given no grant is left out: the sandbox refuses the call itself.
            let is_granted = source.is_none()
                || lists(&stack, "PromoteFrom").any(|arn| bucket_of(arn) == bucket_of(&resource));
            if is_granted {
                assert!(
                    rights.allow(&action, &resource),
                    "{caller} may not {action} on {resource}"
                );
            }
            if let Some(source) = source.map(Sandbox::stack)
                && lists(&source, "ShareWith").any(|it| it == account)
            {
                let is_shared = Rights::shared(&source, &account).allow(&action, &resource);
                assert!(
                    is_shared,
                    "the bucket's policy does not let {caller} {action} on {resource}"
                );
            }
        }
    }
}

fn bucket_of(resource: &str) -> Option<&str> {
    resource.split_once(":s3:::")?.1.split('/').next()
}

fn lists<'a>(stack: &'a Stack, parameter: &str) -> impl Iterator<Item = &'a str> {
    stack.parameters[parameter].split(',')
}

/// The actions and resources that AWS authorises a call by.
fn needs(call: &Call, stack: &Stack, region: &str) -> Vec<(String, String)> {
    let partition = stack.resource("Table").unwrap().arn.split(':').nth(1).unwrap();
    let arn = |service: &str, rest: &str| {
        format!("arn:{partition}:{service}:{region}:{}:{rest}", call.account)
    };
    let param = |name| call.param(name).unwrap_or_default();
    let (service, operation) = (call.service.name(), call.operation.as_str());
    let one = |resource: String| vec![(format!("{service}:{operation}"), resource)];
    let item = |of: &Value| {
        let key = ["Item", "Key"].iter().find_map(|part| of[part]["pk"]["S"].as_str());
        arn(service, &format!("table/{} {}", of["TableName"].as_str().unwrap(), key.unwrap_or("")))
    };
    match call.service {
        Service::S3 => storage(call, partition),
        Service::DynamoDb if operation == "TransactWriteItems" => {
            let writes =
                each(&call.params["TransactItems"]).flat_map(|item| item.as_object().unwrap());
            writes.map(|(kind, write)| (format!("dynamodb:{kind}Item"), item(write))).collect()
        }
        Service::DynamoDb => one(item(&call.params)),
        Service::Beanstalk => {
            let mut needs = one(arn(service, &format!("application/{}", param("ApplicationName"))));
            // Beanstalk fetches a bundle, and tags, as its caller.
            let bundle = &call.params["SourceBundle"];
            let place = bundle["S3Bucket"].as_str().zip(bundle["S3Key"].as_str());
            needs.extend(place.map(|(bucket, key)| {
                ("s3:GetObject".into(), format!("arn:{partition}:s3:::{bucket}/{key}"))
            }));
            needs.extend(
                call.params
                    .get("Tags")
                    .map(|_| ("elasticbeanstalk:AddTags".into(), arn(service, "environment/a/b"))),
            );
            needs
        }
        Service::EventBridge if operation == "PutEvents" => one(arn(service, "event-bus/default")),
        Service::EventBridge => {
            one(arn(service, &format!("rule/{}{}", param("Name"), param("Rule"))))
        }
        Service::CloudFormation if param("StackName") != "beanpole" => Vec::new(),
        Service::CloudFormation => one(stack.id.clone()),
        Service::Sqs => one(stack
            .resources()
            .iter()
            .find(|q| q.physical_id == param("QueueUrl"))
            .unwrap()
            .arn
            .clone()),
        // GetCallerIdentity needs no right.
        Service::Sts => Vec::new(),
        Service::Iam | Service::SecretsManager => one("*".into()),
        // Composite alarms are described only to a caller whose right is on every resource.
        Service::CloudWatch | Service::CloudTrail => one("*".into()),
    }
}

fn storage(call: &Call, partition: &str) -> Vec<(String, String)> {
    let arn = |path: &str| format!("arn:{partition}:s3:::{path}");
    let bucket = arn(call.param("Bucket").unwrap());
    let object = format!("{bucket}/{}", call.param("Key").unwrap_or_default());
    let version = if call.param("VersionId").is_some() { "Version" } else { "" };
    let mut needs = vec![match call.operation.as_str() {
        "GetObject" | "HeadObject" => (format!("s3:GetObject{version}"), object),
        "DeleteObject" => (format!("s3:DeleteObject{version}"), object),
        "PutObject"
        | "CopyObject"
        | "CreateMultipartUpload"
        | "UploadPart"
        | "CompleteMultipartUpload" => ("s3:PutObject".into(), object),
        "ListObjectsV2" => ("s3:ListBucket".into(), bucket),
        "ListObjectVersions" => ("s3:ListBucketVersions".into(), bucket),
        other => (format!("s3:{}", other.trim_end_matches("Configuration")), bucket),
    }];
    needs.extend(call.param("CopySource").map(|source| match source.rsplit_once("?versionId=") {
        Some((path, _)) => ("s3:GetObjectVersion".into(), arn(path)),
        None => ("s3:GetObject".into(), arn(source)),
    }));
    // A copy takes tags and annotations along, unless it says otherwise.
    for (part, directive) in
        [("Tagging", "TaggingDirective"), ("Annotation", "ObjectAnnotationDirective")]
    {
        if call.operation == "CopyObject" && call.param(directive).is_none_or(|it| it == "COPY") {
            needs.push((format!("s3:PutObject{part}"), needs[0].1.clone()));
            needs.push((format!("s3:GetObject{part}"), needs[1].1.clone()));
        }
    }
    needs
}

fn each(value: &Value) -> impl Iterator<Item = &Value> {
    value
        .as_array()
        .map_or(std::slice::from_ref(value), Vec::as_slice)
        .iter()
        .filter(|item| !item.is_null())
}

fn any(patterns: &Value, text: &str) -> bool {
    each(patterns).any(|pattern| matches(pattern.as_str().unwrap().as_bytes(), text.as_bytes()))
}

fn matches(pattern: &[u8], text: &[u8]) -> bool {
    match pattern.split_first() {
        None => text.is_empty(),
        Some((b'*', rest)) => (0..=text.len()).any(|at| matches(rest, &text[at..])),
        Some((first, rest)) => text
            .split_first()
            .is_some_and(|(next, tail)| [b'?', *next].contains(first) && matches(rest, tail)),
    }
}
