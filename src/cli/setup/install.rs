//! `install`: creating or updating the stack.

use std::collections::BTreeSet;

use aws_config::SdkConfig;
use serde_json::json;

use super::{
    discovery::discover,
    functions, grants,
    protection::Protection,
    sharing,
    site::{PROPOSED, Part, Site},
    tags, terraform,
};
use crate::{
    aws::{
        Bucket,
        cloudformation::{Proposal, Template},
        code, iam,
        stack::Stack,
    },
    cli::{
        Exit, Exited, Out, Stop,
        args::{Global, InstallArgs},
        rights::{self, PROTECTED_ROLES},
    },
    controller::Controller,
    ledger::FORMAT,
    model::{Grant, Parameters, ROOT, RunRecord, VERSION},
};

const CODE_TEMPLATE: &str = include_str!("../../../infra/code-bucket.yaml");

/// A first creation failed, and all that it made is gone. Such a stack can only be deleted.
const STILLBORN: &str = "ROLLBACK_COMPLETE";

const THROUGH_TERRAFORM: &str = "change the module's release or variables, and apply. To see the \
    variables that this command would set, add --print-terraform";

pub async fn run(
    global: &Global,
    out: &Out,
    config: Option<SdkConfig>,
    args: &InstallArgs,
) -> Exited {
    let site = &Site::open(global, out, config).await?;
    if args.print_terraform {
        return print_terraform(site, args).await;
    }
    let place = site.place().await?;
    let main = usable(site, &site.main).await?;
    terraform::refuse(main.as_ref(), THROUGH_TERRAFORM)?;
    let code = usable(site, &site.code).await?;
    let old = main.as_ref().filter(|stack| stack.status != STILLBORN);
    if let Some(old) = old {
        refuse_downgrade(site, old).await?;
    }
    let mut parameters = parameters(site, old, args).await?;
    let sharing = sharing::decide(site, old, args, &mut parameters).await?;
    let (main_tags, code_tags) = (tags::decide(old, args)?, tags::decide(code.as_ref(), args)?);
    let architecture = &parameters["Architecture"].clone();
    if args.check {
        discover(site, old, args).await?;
        out.line(architecture);
        out.value(&json!({ "architecture": architecture }));
        return Ok(Exit::Fine);
    }
    let zips = functions::read(args.from.as_deref(), architecture)?;
    let over = old.map_or(String::new(), |old| format!(" over {}", old.release()));
    out.progress(format!("Installing {VERSION}{over} for {architecture}, {place}"));

    let found = discover(site, old, args).await?;
    let grants = grants::decide(&found, args, &mut parameters)?;
    let is_observing = parameters["ObserveOnly"] == "true";
    // A stack that only observes applies nothing, and is expected to change nothing.
    let is_to_protect = parameters["ProtectSaved"] == "true" && !is_observing;
    let protection = if is_to_protect || args.protect_saved {
        Protection::plan(site, &found).await?
    } else {
        None
    };
    grants.show(out, &rights::install(&site.main.name, &global.place()), &found);
    sharing.show(out);
    tags::warn_of_unknown(out, old, args);
    protection.iter().for_each(|protection| protection.show(out));
    if !args.yes && (protection.is_some() || !grants.granted.is_empty() || sharing.has_changes()) {
        out.confirm("Go on?")?;
    }

    let code = cleared(site, code.as_ref()).await?;
    let template = Template::Text(CODE_TEMPLATE);
    let proposal = Proposal { template, parameters: &Parameters::new(), tags: &code_tags };
    let (code, _) = site.deploy(&site.code, code, proposal, args.yes).await?;
    let name = code.outputs.get("Bucket").ok_or(Stop::failed("the code's stack has no bucket"))?;
    let template = upload(&Bucket::new(&site.config, name), zips).await?;
    let old = cleared(site, main.as_ref()).await?;
    let proposal = Proposal { template, parameters: &parameters, tags: &main_tags };
    let (stack, changes) = site.deploy(&site.main, old, proposal, args.yes).await?;
    let denied_roles = match protection {
        Some(protection) => protection.make(out).await?,
        None => BTreeSet::new(),
    };

    let (name, outputs) = (&stack.name, &stack.outputs);
    out.table(["OUTPUT", "VALUE"], outputs.iter().map(|(key, value)| [key.clone(), value.clone()]));
    out.line(format!("{name} runs beanpole {VERSION}."));
    if is_observing {
        out.line("It only observes. To let it act, run this again with --no-observe-only.");
    } else if parameters["PassRoles"].is_empty() && found.apps.is_empty() {
        out.line(
            "It has the rights for no application yet. Run this again with --app APPLICATION.",
        );
    }
    sharing.advise(out, &stack);
    let stack_flag = global.stack.as_ref().map_or(String::new(), |it| format!(" --stack {it}"));
    let command = if old.is_some() { "doctor" } else { "import APPLICATION config" };
    let next = format!("beanpole {command}{stack_flag}{}", global.place());
    out.line(format!("Next: {next}"));
    out.value(&json!({
        "stack": name,
        "version": VERSION,
        "changes": changes,
        "granted": grants.granted,
        "not_granted": grants.not_granted,
        "share_with": sharing.accounts.all,
        "promote_from": sharing.buckets.all,
        "denied_roles": denied_roles,
        "tags": stack.tags,
        "outputs": outputs,
        "next": next,
    }));
    Ok(Exit::Fine)
}

/// Finds all that an installation would, and only prints it.
async fn print_terraform(site: &Site<'_>, args: &InstallArgs) -> Exited {
    let main = usable(site, &site.main).await?;
    let old = main.as_ref().filter(|stack| stack.status != STILLBORN);
    let mut parameters = parameters(site, old, args).await?;
    // The module's stack also says `false` while it has no role to protect, which declines nothing.
    if old.is_some_and(terraform::manages) {
        parameters.insert("ProtectSaved".into(), (!args.no_protect_saved).to_string());
    }
    sharing::decide(site, old, args, &mut parameters).await?;
    let tags = tags::decide(old, args)?;
    let found = discover(site, old, args).await?;
    grants::decide(&found, args, &mut parameters)?;
    grants::warn_of_unknown_roles(site.out, &found);
    terraform::print(site.out, &site.main.name, &parameters, &tags, &found);
    Ok(Exit::Fine)
}

/// The stack, if it has been created. One that cannot be deployed to is refused.
async fn usable(site: &Site<'_>, part: &Part) -> Result<Option<Stack>, Stop> {
    match site.find(part).await?.filter(|stack| stack.status != PROPOSED) {
        Some(Stack { name, status, .. }) if !status.ends_with("_COMPLETE") => {
            let fix = match status.as_str() {
                "UPDATE_ROLLBACK_FAILED" => "repair it in CloudFormation",
                _ => "finish removing it with `beanpole uninstall`",
            };
            Err(Stop::failed(format!("the stack {name} is {status}: {fix}, and run this again")))
        }
        stack => Ok(stack),
    }
}

async fn cleared<'a>(site: &Site<'_>, stack: Option<&'a Stack>) -> Result<Option<&'a Stack>, Stop> {
    let Some(empty) = stack.filter(|stack| stack.status == STILLBORN) else { return Ok(stack) };
    site.out
        .progress(format!("Creating {} failed earlier, so its empty stack is deleted", empty.name));
    site.delete(empty).await.map(|()| None)
}

async fn refuse_downgrade(site: &Site<'_>, stack: &Stack) -> Result<(), Stop> {
    let output = |name: &str| stack.outputs.get(name).map_or("", String::as_str);
    // `cargo lambda deploy` changes a function, and not its stack. Whoever installs need not be able
    // to read the table.
    let ledger = Controller::new(&site.config, output("Bucket"), output("Table"), false).ledger;
    let written = ledger.format::<RunRecord>(ROOT, "resync").await.ok().flatten();
    match written.max(output("LedgerFormat").parse().ok()) {
        Some(format) if format > FORMAT => Err(Stop::failed(format!(
            "the ledger of {} has format {format}, which beanpole {VERSION} cannot read: install a later release",
            stack.name
        ))),
        _ => Ok(()),
    }
}

/// Every parameter: as given, or else as the stack has it, or else its first value.
async fn parameters(
    site: &Site<'_>,
    old: Option<&Stack>,
    args: &InstallArgs,
) -> Result<Parameters, Stop> {
    let mut arns = Vec::new();
    let roles = args.pass_roles.iter().flat_map(|roles| roles.split([',', ' ']));
    for role in roles.filter(|role| !role.is_empty()) {
        let unknown = |error| {
            Stop::failed(format!(
                "cannot look up the role {role}, so check its name or give its ARN: {error}"
            ))
        };
        arns.push(match role.starts_with("arn:") {
            true => role.into(),
            false => iam::role_arn(&site.config, role).await.map_err(unknown)?,
        });
    }
    let flag = |on: bool, off: bool| (on || off).then(|| on.to_string());
    let given = [
        ("Architecture", args.architecture.clone(), "arm64"),
        ("ObserveOnly", flag(args.observe_only, args.no_observe_only), "false"),
        ("ProtectSaved", flag(args.protect_saved, args.no_protect_saved), "true"),
        (PROTECTED_ROLES, None, ""),
        ("PermissionsBoundary", args.permissions_boundary.clone(), ""),
        ("ExtraDeployPolicy", args.extra_deploy_policy.clone(), ""),
    ];
    let grants = Grant::NONE.map(|(key, none)| (key, args.reset_grants.then(|| none.into()), none));
    let mut parameters = Parameters::new();
    for (key, given, first) in given.into_iter().chain(grants) {
        let kept = old.and_then(|old| old.parameters.get(key).cloned());
        parameters.insert(key.into(), given.or(kept).unwrap_or(first.into()));
    }
    if args.pass_roles.is_some() {
        parameters.insert("PassRoles".into(), arns.join(","));
    }
    Ok(parameters)
}

/// Uploads the functions, and then the template, which points to them.
async fn upload(bucket: &Bucket, zips: Vec<(&str, Vec<u8>)>) -> Result<Template, Stop> {
    let mut template = crate::STACK_TEMPLATE.to_owned();
    for (name, zip) in zips {
        let key = code::put(bucket, &format!("{name}.zip"), zip).await?;
        let local = format!("../target/lambda/{name}/bootstrap.zip");
        template = template.replace(&local, &format!("s3://{}/{key}", bucket.name));
    }
    let key = code::put(bucket, "template.yaml", template.into()).await?;
    Ok(Template::Url(code::url(bucket, &key).await?))
}
