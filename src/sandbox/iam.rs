//! IAM's roles and instance profiles. They are listed, and no policy is enforced.

use std::collections::{BTreeMap, BTreeSet};

use md5::{Digest, Md5};
use serde_json::{Value, json};

use super::{ApiError, Call, Reply, Shared, World, clock};

const INSTANCE_ROLE: &str = "aws-elasticbeanstalk-ec2-role";
const SERVICE_ROLE: &str = "service-role/aws-elasticbeanstalk-service-role";

pub struct Role {
    pub path: String,
    /// The role's managed policies are kept by ARN.
    pub policies: BTreeSet<String>,
}

pub struct Profile {
    path: String,
    role: Option<String>,
}

/// Roles and profiles are kept by name, which is unique whatever the path.
#[derive(Default)]
pub struct Identities {
    pub roles: BTreeMap<String, Role>,
    pub profiles: BTreeMap<String, Profile>,
}

impl Identities {
    /// Makes those of an account in which Beanstalk's console has been used.
    pub fn stock() -> Self {
        let mut stock = Self::default();
        stock.add_role(INSTANCE_ROLE);
        stock.add_role(SERVICE_ROLE);
        stock.add_profile(INSTANCE_ROLE, Some(INSTANCE_ROLE));
        stock
    }

    fn add_role(&mut self, name: &str) {
        let (path, name) = split(name);
        self.roles.insert(name, Role { path, policies: BTreeSet::new() });
    }

    pub fn add_profile(&mut self, name: &str, role: Option<&str>) {
        let (path, name) = split(name);
        self.profiles.insert(name, Profile { path, role: role.map(|role| split(role).1) });
    }

    /// Names the roles that a policy is attached to.
    pub fn holders(&self, policy: &str) -> impl Iterator<Item = &str> {
        let holding = self.roles.iter().filter(move |(_, role)| role.policies.contains(policy));
        holding.map(|(name, _)| name.as_str())
    }

    /// Says whether a role of the account has this ARN, path included.
    pub fn has_role(&self, account: &str, arn: &str) -> bool {
        let Some((_, rest)) = arn.split_once(&format!(":iam::{account}:role/")) else {
            return false;
        };
        let (path, name) = split(rest);
        self.roles.get(&name).is_some_and(|role| role.path == path)
    }
}

/// Splits `service-role/name` into the path `/service-role/` and the name.
fn split(name: &str) -> (String, String) {
    match name.rsplit_once('/') {
        Some((path, name)) => (format!("/{path}/"), name.into()),
        None => ("/".into(), name.into()),
    }
}

/// `Iam` sets roles and profiles up from outside the record of calls. A name may begin with a path,
/// as `service-role/name` does.
pub struct Iam<'a>(pub(crate) &'a Shared);

impl Iam<'_> {
    /// Adds a role, and returns its ARN.
    pub fn add_role(&self, name: &str) -> String {
        self.0.with(|world| {
            world.iam.add_role(name);
            world.iam_arn(&format!("role/{name}"))
        })
    }

    pub fn remove_role(&self, name: &str) {
        self.0.with(|world| world.iam.roles.remove(&split(name).1));
    }

    /// Adds an instance profile. It holds no role unless one of that name exists.
    pub fn add_instance_profile(&self, name: &str, role: &str) {
        self.0.with(|world| world.iam.add_profile(name, Some(role)));
    }

    pub fn remove_instance_profile(&self, name: &str) {
        self.0.with(|world| world.iam.profiles.remove(&split(name).1));
    }

    /// Attaches a managed policy to a role, which must exist.
    pub fn attach(&self, role: &str, policy_arn: &str) {
        self.0.with(|world| {
            let found = world.iam.roles.get_mut(&split(role).1);
            let found = found.unwrap_or_else(|| panic!("the sandbox has no role {role}"));
            found.policies.insert(policy_arn.into());
        });
    }
}

pub fn answer(world: &World, call: &Call) -> Reply {
    match call.operation.as_str() {
        "GetRole" => {
            let name = checked_name(call, "RoleName")?;
            let unknown = || no_such_entity(format!("The role with name {name} cannot be found."));
            Ok(json!({ "Role": role_json(world, name).ok_or_else(unknown)? }))
        }
        "GetInstanceProfile" => {
            let name = checked_name(call, "InstanceProfileName")?;
            let unknown = || no_such_entity(format!("Instance Profile {name} cannot be found."));
            Ok(json!({ "InstanceProfile": profile_json(world, name).ok_or_else(unknown)? }))
        }
        "ListRoles" => {
            let rows = world.iam.roles.keys().filter_map(|name| role_json(world, name));
            page(world, call, "Roles", rows.collect())
        }
        "ListInstanceProfiles" => {
            let prefix = call.param("PathPrefix").unwrap_or("/");
            let profiles = world.iam.profiles.iter().filter(|(_, it)| it.path.starts_with(prefix));
            let rows = profiles.filter_map(|(name, _)| profile_json(world, name));
            page(world, call, "InstanceProfiles", rows.collect())
        }
        "ListEntitiesForPolicy" => {
            let holders = world.iam.holders(call.param("PolicyArn").unwrap_or_default());
            let rows = holders.map(|name| json!({ "RoleName": name, "RoleId": id("AROA", name) }));
            page(world, call, "PolicyRoles", rows.collect())
        }
        other => Err(ApiError::not_modelled(other)),
    }
}

/// Returns a parameter that is a bare name. An ARN or a path is refused.
fn checked_name<'a>(call: &'a Call, field: &str) -> Reply<&'a str> {
    let name = call.param(field).unwrap_or_default();
    if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || "+=,.@_-".contains(c))
    {
        let message = format!(
            "The specified value for {field} is invalid. It must contain only alphanumeric \
             characters and/or the following: +=,.@_-"
        );
        return Err(ApiError::new("ValidationError", message));
    }
    Ok(name)
}

fn page(world: &World, call: &Call, list: &str, rows: Vec<Value>) -> Reply {
    let most = call.param("MaxItems").and_then(|most| most.parse().ok()).unwrap_or(100);
    let (page, next) = world.switches.page(rows, call.param("Marker"), most)?;
    Ok(json!({ list: page, "IsTruncated": next.is_some(), "Marker": next }))
}

fn role_json(world: &World, name: &str) -> Option<Value> {
    let path = &world.iam.roles.get(name)?.path;
    Some(json!({
        "Path": path,
        "RoleName": name,
        "RoleId": id("AROA", name),
        "Arn": world.iam_arn(&format!("role{path}{name}")),
        "CreateDate": clock::iso_seconds(world.started),
    }))
}

fn profile_json(world: &World, name: &str) -> Option<Value> {
    let Profile { path, role } = world.iam.profiles.get(name)?;
    Some(json!({
        "Path": path,
        "InstanceProfileName": name,
        "InstanceProfileId": id("AIPA", name),
        "Arn": world.iam_arn(&format!("instance-profile{path}{name}")),
        "CreateDate": clock::iso_seconds(world.started),
        "Roles": Value::from_iter(role.iter().filter_map(|role| role_json(world, role))),
    }))
}

fn id(prefix: &str, name: &str) -> String {
    format!("{prefix}{}", &hex::encode_upper(Md5::digest(name))[..17])
}

fn no_such_entity(message: String) -> ApiError {
    ApiError { status: 404, ..ApiError::new("NoSuchEntity", message) }
}
