//! The stack that a template describes, as if CloudFormation had deployed it.

mod intrinsic;
pub mod reads;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use serde_json::Value;

use super::yaml;
use intrinsic::{Parameters, Resolver};

/// A function is one of the stack's three Lambda functions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Function {
    Register,
    Reconcile,
    Cleanup,
}

impl Function {
    pub const ALL: [Self; 3] = [Self::Register, Self::Reconcile, Self::Cleanup];

    pub fn logical_id(self) -> &'static str {
        match self {
            Self::Register => "RegisterFunction",
            Self::Reconcile => "ReconcileFunction",
            Self::Cleanup => "CleanupFunction",
        }
    }
}

#[derive(Clone, Debug)]
pub struct Resource {
    pub logical_id: String,
    pub kind: String,
    /// This is what `Ref` gives.
    pub physical_id: String,
    pub arn: String,
    /// The properties have their intrinsic functions resolved.
    pub properties: Value,
}

/// A stack is the deployed template. Its public fields are what CloudFormation and DynamoDB report.
#[derive(Clone)]
pub struct Stack {
    /// The status is `None` for a stack that does not exist.
    pub status: Option<String>,
    pub description: String,
    pub parameters: Parameters,
    pub outputs: BTreeMap<String, String>,
    pub point_in_time_recovery: bool,
    resources: Arc<Vec<Resource>>,
    /// The timeout in seconds of a function that has none of its own.
    shared_timeout: Option<u64>,
}

impl Stack {
    pub(super) fn deploy(template: &'static str, region: &str, given: &Parameters) -> Self {
        // A simulation starts thousands of sandboxes, and this would be most of each start.
        static DEPLOYED: Mutex<BTreeMap<(&str, String, Parameters), Stack>> =
            Mutex::new(BTreeMap::new());
        let key = (template, region.to_owned(), given.clone());
        let mut deployed = DEPLOYED.lock().unwrap_or_else(PoisonError::into_inner);
        deployed.entry(key).or_insert_with(|| Self::resolve(template, region, given)).clone()
    }

    fn resolve(template: &str, region: &str, given: &Parameters) -> Self {
        let template = &yaml::parse(template).expect("the template is YAML");
        let declared = yaml::entries(&template["Parameters"]);
        let mut parameters: Parameters =
            declared.map(|(name, entry)| (name.clone(), yaml::text(&entry["Default"]))).collect();
        parameters.extend(given.clone());
        let resolver = Resolver { template, region, parameters: &parameters };
        let wanted = |(_, entry): &(&String, &Value)| {
            entry["Condition"].as_str().is_none_or(|name| resolver.condition(name))
        };
        let resources = yaml::entries(&template["Resources"]).filter(wanted).map(|(id, entry)| {
            let kind = yaml::text(&entry["Type"]);
            Resource {
                logical_id: id.clone(),
                kind: kind.replace("AWS::Serverless::Function", "AWS::Lambda::Function"),
                physical_id: resolver.reference(id),
                arn: resolver.arn(id),
                properties: resolver.resolve(&entry["Properties"]),
            }
        });
        let outputs = yaml::entries(&template["Outputs"])
            .filter(wanted)
            .map(|(name, entry)| (name.clone(), yaml::text(&resolver.resolve(&entry["Value"]))));
        let (resources, outputs) = (Arc::new(resources.collect()), outputs.collect());
        let status = Some("CREATE_COMPLETE".into());
        let description = yaml::text(&template["Description"]);
        let mut stack = Self {
            status,
            description,
            parameters,
            outputs,
            point_in_time_recovery: false,
            resources,
            shared_timeout: yaml::number(&template["Globals"]["Function"]["Timeout"]),
        };
        let recovery = &stack.properties("Table")["PointInTimeRecoverySpecification"];
        stack.point_in_time_recovery = recovery["PointInTimeRecoveryEnabled"] == true;
        stack
    }

    pub fn resources(&self) -> &[Resource] {
        &self.resources
    }

    pub fn resource(&self, logical_id: &str) -> Option<&Resource> {
        self.resources.iter().find(|resource| resource.logical_id == logical_id)
    }

    pub(super) fn of_type(&self, kind: &str) -> impl Iterator<Item = &Resource> {
        self.resources.iter().filter(move |resource| resource.kind == kind)
    }

    pub(super) fn properties(&self, logical_id: &str) -> &Value {
        self.resource(logical_id).map_or(&Value::Null, |resource| &resource.properties)
    }

    /// Returns the resource with this name or ARN.
    pub(super) fn named(&self, name: &Value) -> Option<&Resource> {
        self.resources.iter().find(|found| *name == found.arn || *name == found.physical_id)
    }

    pub(super) fn function(&self, name: &Value) -> Option<Function> {
        let id = &self.named(name)?.logical_id;
        Function::ALL.into_iter().find(|function| function.logical_id() == id)
    }

    pub fn timeout(&self, function: Function) -> Duration {
        let own = yaml::number(&self.properties(function.logical_id())["Timeout"]);
        Duration::from_secs(own.or(self.shared_timeout).unwrap_or(3))
    }
}
