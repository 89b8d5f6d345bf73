//! The stack that a template describes, as if CloudFormation had deployed it.

mod intrinsic;
pub mod reads;

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use serde_json::Value;

use super::setup::Place;
use super::{STACK, partition, yaml};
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

    /// Returns the name under which its calls are taken for those of its role.
    pub fn caller(self) -> &'static str {
        match self {
            Self::Register => "register",
            Self::Reconcile => "reconcile",
            Self::Cleanup => "cleanup",
        }
    }

    pub fn logical_id(self) -> &'static str {
        match self {
            Self::Register => "RegisterFunction",
            Self::Reconcile => "ReconcileFunction",
            Self::Cleanup => "CleanupFunction",
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Resource {
    pub logical_id: String,
    pub kind: String,
    /// This is what `Ref` gives.
    pub physical_id: String,
    pub arn: String,
    /// The properties have their intrinsic functions resolved.
    pub properties: Value,
    /// It stays when its stack is deleted.
    pub is_retained: bool,
}

/// A stack is the deployed template. Its public fields are what CloudFormation and DynamoDB report.
#[derive(Clone, Default)]
pub struct Stack {
    pub name: String,
    pub id: String,
    /// The status is `None` for a stack that does not exist.
    pub status: Option<String>,
    pub description: String,
    pub parameters: Parameters,
    pub outputs: BTreeMap<String, String>,
    pub tags: BTreeMap<String, String>,
    pub point_in_time_recovery: bool,
    resources: Arc<Vec<Resource>>,
}

impl Stack {
    pub(super) fn empty(name: &str, id: &str) -> Self {
        Self { name: name.into(), id: id.into(), ..Self::default() }
    }

    /// Returns the stack that a sandbox starts with. A mistake in it is a panic.
    pub(super) fn first(template: &'static str, place: &Place, given: &Parameters) -> Self {
        // A simulation starts thousands of sandboxes, and this would be most of each start.
        static DEPLOYED: Mutex<BTreeMap<(&str, Place, Parameters), Stack>> =
            Mutex::new(BTreeMap::new());
        let deploy = || {
            let Place { account, region, .. } = place;
            let partition = partition(region);
            let id =
                format!("arn:{partition}:cloudformation:{region}:{account}:stack/{STACK}/sandbox");
            let stack = Self::empty(STACK, &id).with_template(template, place, given);
            Self { status: Some("CREATE_COMPLETE".into()), ..stack.expect("the template is valid") }
        };
        let key = (template, place.clone(), given.clone());
        let mut deployed = DEPLOYED.lock().unwrap_or_else(PoisonError::into_inner);
        deployed.entry(key).or_insert_with(deploy).clone()
    }

    /// Returns what a template makes of this stack, or why CloudFormation refuses it.
    pub(super) fn with_template(
        &self,
        template: &str,
        place: &Place,
        given: &Parameters,
    ) -> Result<Self, String> {
        let template =
            &yaml::parse(template).ok_or("Template format error: YAML not well-formed.")?;
        let parameters = parameters(template, given)?;
        let resolver = Resolver {
            template,
            place,
            stack: self,
            parameters: &parameters,
            gap: OnceCell::new(),
        };
        let wanted = |(_, entry): &(&String, &Value)| {
            entry["Condition"].as_str().is_none_or(|name| resolver.condition(name))
        };
        let resources = yaml::entries(&template["Resources"]).filter(wanted);
        let resources = resources.map(|(id, entry)| resource(&resolver, id, entry)).collect();
        let outputs = yaml::entries(&template["Outputs"])
            .filter(wanted)
            .map(|(name, entry)| (name.clone(), yaml::text(&resolver.resolve(&entry["Value"]))))
            .collect();
        if let Some(gap) = resolver.gap.into_inner() {
            return Err(format!("Template format error: {gap}"));
        }
        let mut stack = Self {
            description: template["Description"].as_str().unwrap_or_default().into(),
            parameters,
            outputs,
            resources: Arc::new(resources),
            ..self.clone()
        };
        let recovery = &stack.properties("Table")["PointInTimeRecoverySpecification"];
        stack.point_in_time_recovery = recovery["PointInTimeRecoveryEnabled"] == true;
        Ok(stack)
    }

    pub(super) fn has_functions(&self) -> bool {
        Function::ALL.iter().any(|function| self.resource(function.logical_id()).is_some())
    }

    /// Names the ledger's table, if the stack has one.
    pub(super) fn table(&self) -> Option<&str> {
        self.resource("Table").map(|table| table.physical_id.as_str())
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

    /// Returns the role of the function that calls under this name, such as `register`.
    pub(super) fn role_of(&self, caller: &str) -> Option<&Resource> {
        let function = Function::ALL.into_iter().find(|function| function.caller() == caller)?;
        self.named(&self.properties(function.logical_id())["Role"])
    }

    /// Lists the statements of a role's own policies, and of those that the stack attaches to it.
    pub(super) fn statements_of(&self, role: &Resource) -> Vec<Value> {
        let attached = yaml::items(&role.properties["ManagedPolicyArns"]).iter();
        let attached = attached.filter_map(|arn| Some(&self.named(arn)?.properties));
        let policies = yaml::items(&role.properties["Policies"]).iter().chain(attached);
        policies.flat_map(|it| yaml::items(&it["PolicyDocument"]["Statement"])).cloned().collect()
    }

    pub fn timeout(&self, function: Function) -> Duration {
        let seconds = yaml::number(&self.properties(function.logical_id())["Timeout"]);
        Duration::from_secs(seconds.unwrap_or(3))
    }
}

/// Returns the value of each parameter that a template declares.
fn parameters(template: &Value, given: &Parameters) -> Result<Parameters, String> {
    let declared = &template["Parameters"];
    if let Some(name) = given.keys().find(|name| declared.get(name).is_none()) {
        return Err(format!("Parameters: [{name}] do not exist in the template"));
    }
    let mut values = Parameters::new();
    for (name, entry) in yaml::entries(declared) {
        let value = given.get(name).cloned().or(entry.get("Default").map(yaml::text));
        let value = value.ok_or(format!("Parameters: [{name}] must have values"))?;
        let allowed = yaml::items(&entry["AllowedValues"]);
        let is_list = entry["Type"] == "CommaDelimitedList";
        let items = if is_list { value.split(',').collect() } else { vec![value.as_str()] };
        let is_allowed = |item: &str| allowed.iter().any(|it| yaml::text(it) == item);
        if !allowed.is_empty() && !items.into_iter().all(is_allowed) {
            return Err(format!("Parameter '{name}' must be one of AllowedValues"));
        }
        values.insert(name.clone(), value);
    }
    Ok(values)
}

fn resource(resolver: &Resolver, id: &str, entry: &Value) -> Resource {
    let mut kind = yaml::text(&entry["Type"]);
    let mut properties = resolver.resolve(&entry["Properties"]);
    if kind == "AWS::Serverless::Function" {
        kind = "AWS::Lambda::Function".into();
        let globals = resolver.resolve(&resolver.template["Globals"]["Function"]);
        let merged = yaml::entries(&globals).chain(yaml::entries(&properties));
        properties = merged.map(|(name, value)| (name.clone(), value.clone())).collect();
    }
    Resource {
        logical_id: id.into(),
        kind,
        physical_id: resolver.reference(id),
        arn: resolver.arn(id),
        properties,
        is_retained: entry["DeletionPolicy"].as_str().is_some_and(|it| it.starts_with("Retain")),
    }
}
