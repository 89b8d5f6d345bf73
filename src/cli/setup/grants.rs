//! The rights that `install` adds to the stack, and those that it leaves out.

use serde::Serialize;

use super::discovery::Discovery;
use crate::{
    cli::{Out, Stop, args::InstallArgs, rights},
    model::{EnvName, Grant, Parameters, list},
};

/// One right, and the environments that need it. This is released JSON output.
#[derive(Serialize)]
pub struct Right {
    right: String,
    parameter: &'static str,
    environments: Vec<EnvName>,
}

#[derive(Default)]
pub struct Grants {
    pub granted: Vec<Right>,
    pub not_granted: Vec<Right>,
}

/// Adds what was found to the parameters, as far as it may.
pub fn decide(
    found: &Discovery,
    args: &InstallArgs,
    parameters: &mut Parameters,
) -> Result<Grants, Stop> {
    let mut grants = Grants::default();
    for (grant, envs) in &found.needs.grants {
        if grant.is_in(parameters) {
            continue;
        }
        let right = Right {
            right: grant.to_string(),
            parameter: grant.parameter().0,
            environments: envs.iter().cloned().collect(),
        };
        let is_overruled = matches!(grant, Grant::Role(_)) && args.pass_roles.is_some();
        if is_overruled || !found.may_widen {
            grants.not_granted.push(right);
            continue;
        }
        grant.add_to(parameters).map_err(|why| {
            Stop::failed(format!(
                "nothing was changed, since {why}: name fewer applications, and give the rights of \
                 the others with --extra-deploy-policy"
            ))
        })?;
        grants.granted.push(right);
    }
    Ok(grants)
}

impl Grants {
    pub fn show(&self, out: &Out, install: &str, found: &Discovery) {
        show(out, "It grants the right to:", &self.granted);
        show(out, "It does not grant the right to:", &self.not_granted);
        if !self.not_granted.is_empty() && found.may_widen {
            out.line("  Changes there can be refused. To grant these, leave out --pass-roles.");
        } else if !self.not_granted.is_empty() {
            out.line("  Changes there can be refused. To grant these, name the application:");
            found
                .apps
                .iter()
                .for_each(|app| out.line(format!("  {}", rights::for_application(install, app))));
        }
        warn_of_unknown_roles(out, found);
    }
}

pub fn warn_of_unknown_roles(out: &Out, found: &Discovery) {
    if !found.needs.unknown_roles.is_empty() {
        out.progress(format!(
            "warning: IAM does not list a role or an instance profile that these name: {}",
            list(&found.needs.unknown_roles)
        ));
    }
}

fn show(out: &Out, heading: &str, rights: &[Right]) {
    if !rights.is_empty() {
        out.heading(heading);
    }
    for Right { right, environments, .. } in rights {
        out.line(format!("  {right}, for {}", list(environments)));
    }
}
