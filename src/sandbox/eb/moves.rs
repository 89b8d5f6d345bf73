//! Moving an environment to another platform branch in place, and the options that differ by branch.

use serde_json::Value;

use super::params::{combination, invalid};
use super::stacks::{parts, split};
use super::{Environment, OptionKey, Options, platforms};
use crate::{Call, RefusedMoves, Reply, World, yaml};

const PYTHON: &str = "aws:elasticbeanstalk:container:python";
const PYTHON_FILES: &str = "aws:elasticbeanstalk:container:python:staticfiles";
const NODE: &str = "aws:elasticbeanstalk:container:nodejs";
const PROXY_FILES: &str = "aws:elasticbeanstalk:environment:proxy:staticfiles";

/// A namespace, a name and a default, after the guide's "Platform specific options".
type Row = (&'static str, &'static str, &'static str);

/// Returns the options of a platform's own. Only Python and Node.js are modelled; others take any.
pub fn own_options(stack: &str) -> Option<&'static [Row]> {
    let (system, _, language) = parts(stack)?;
    Some(match (language.split(' ').next()?, is_first_linux(system)) {
        ("Python", true) => &[
            (PYTHON, "WSGIPath", "application.py"),
            (PYTHON, "NumThreads", "15"),
            (PYTHON, "StaticFiles", "/static/=static/"),
            (PYTHON_FILES, "/static/", "static/"),
        ],
        ("Python", false) => &[(PYTHON, "WSGIPath", "application"), (PYTHON, "NumThreads", "15")],
        ("Node.js", true) => &[(NODE, "NodeCommand", ""), (NODE, "NodeVersion", "12.18.3")],
        ("Node.js", false) => &[],
        _ => return None,
    })
}

fn is_first_linux(system: &str) -> bool {
    system.ends_with("2018.03")
}

/// Says whether a platform does not know an option that some other platform does.
pub fn lacks(stack: &str, key: &OptionKey) -> bool {
    if key.namespace == PROXY_FILES {
        return parts(stack).is_some_and(|(system, ..)| is_first_linux(system));
    }
    let has = |(namespace, name, _): &Row| {
        *namespace == key.namespace && (*name == key.name || *namespace == PYTHON_FILES)
    };
    key.namespace.starts_with("aws:elasticbeanstalk:container:")
        && own_options(stack).is_some_and(|rows| !rows.iter().any(has))
}

/// Says whether a platform's `DisableIMDSv1` is false by default, as it was before Amazon Linux 2023.
pub fn has_old_defaults(stack: &str) -> bool {
    parts(stack).is_some_and(|(system, ..)| system.ends_with("Linux 2") || is_first_linux(system))
}

/// Says whether a platform is of another branch than the environment's.
pub fn is_a_move(env: &Environment, stack: Option<&str>) -> bool {
    stack.and_then(split).is_some_and(|(branch, _)| Some(branch) != env.platform_branch())
}

/// Refuses a move as the switches say. AWS publishes neither its rules nor its words.
pub fn accept(world: &World, env: &Environment, call: &Call, stack: &str) -> Reply<()> {
    let switches = &world.switches;
    if call.param("VersionLabel").is_some() && switches.label_with_move_refused {
        return Err(combination("A version cannot be deployed along with another platform."));
    }
    if !yaml::items(&call.params["OptionsToRemove"]).is_empty()
        && switches.removal_with_move_refused
    {
        return Err(combination("Options cannot be removed along with another platform."));
    }
    let system = |stack: &str| parts(stack).map(|(system, ..)| system.to_owned());
    let target = split(stack).and_then(|(name, _)| platforms::branch(world, &name));
    let is_refused = match switches.refused_moves {
        RefusedMoves::None => false,
        RefusedMoves::ToRetired => target.is_some_and(|branch| branch.state == "Retired"),
        RefusedMoves::BetweenSystems => {
            env.solution_stack.as_deref().and_then(system) != system(stack)
        }
        RefusedMoves::All => true,
    };
    if is_refused {
        return Err(invalid(format!("The environment cannot be updated to '{stack}'.")));
    }
    Ok(())
}

/// Lists the objections to some options on a platform.
pub fn problems(stack: Option<&str>, options: &Options) -> Vec<Value> {
    let unknown = options.keys().filter(|key| stack.is_some_and(|stack| lacks(stack, key)));
    unknown.map(|key| super::settings::problem(key, None)).collect()
}
