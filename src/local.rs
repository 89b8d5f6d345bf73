//! The production functions, attached to the sandbox.

use std::{
    fs,
    io::{self, Cursor, Write},
    path::Path,
};

use jiff::Timestamp;
use zip::{ZipWriter, write::SimpleFileOptions};

use crate::{
    controller::{Controller, handle_cleanup, handle_reconcile, handle_register},
    model::{RELEASE_MARK, VARIABLES},
    sandbox::{BUCKET, Function, NewEnvironment, Sandbox, Setup, partition},
};

/// The example application's template.
pub const TEMPLATE: &str = include_str!("../examples/shop/templates/web.cfg.yml");

/// Starts a sandbox with beanpole's stack in it, and no code in the functions.
pub async fn start(setup: Setup) -> Sandbox {
    Sandbox::start(crate::STACK_TEMPLATE, setup).await
}

/// Starts sandboxes on one clock, each with beanpole's stack in it. They reach each other's buckets.
pub async fn start_linked<const N: usize>(setups: [Setup; N]) -> [Sandbox; N] {
    Sandbox::start_linked(crate::STACK_TEMPLATE, setups).await
}

/// The setups of a release path. The first is `first`, and each may promote from the one before it.
pub fn chain<const N: usize>(first: &Setup) -> [Setup; N] {
    let mut setups = std::array::from_fn(|number| elsewhere(first, number));
    for next in 1..N {
        let (earlier, later) = setups.split_at_mut(next);
        grant(&mut earlier[next - 1], &mut later[0]);
    }
    setups
}

/// The same setup in another account and region, one for each number up to 3. Number 0 is itself.
pub fn elsewhere(setup: &Setup, number: usize) -> Setup {
    const PLACES: [(&str, &str); 3] = [
        ("222222222222", "eu-west-1"),
        ("333333333333", "ap-southeast-2"),
        ("444444444444", "us-west-2"),
    ];
    if number == 0 {
        return setup.clone();
    }
    let (account, region) = PLACES[number - 1];
    Setup {
        seed: setup.seed.wrapping_add((number as u64) << 32),
        account: account.into(),
        region: region.into(),
        bucket: format!("{BUCKET}-{}", number + 1),
        ..setup.clone()
    }
}

/// Sets the parameters of both stacks that let one promote from the other.
pub fn grant(source: &mut Setup, follower: &mut Setup) {
    let add = |setup: &mut Setup, parameter: &str, item: &str| {
        let list = setup.parameters.entry(parameter.into()).or_default();
        *list = if list.is_empty() { item.into() } else { format!("{list},{item}") };
    };
    add(source, "ShareWith", &follower.account);
    let bucket = format!("arn:{}:s3:::{}", partition(&source.region), source.bucket);
    add(follower, "PromoteFrom", &bucket);
}

/// The value by which another stack's manifest names this one, under `stacks`.
pub fn address(sandbox: &Sandbox) -> String {
    let (bucket, account, region) = (sandbox.bucket(), sandbox.account(), sandbox.region());
    format!("{{bucket: {bucket}, account: \"{account}\", region: {region}}}")
}

/// Attaches the functions. Each calls under its own name: `register`, `reconcile` or `cleanup`.
pub fn attach(sandbox: &Sandbox, observe_only: bool) {
    let bucket = sandbox.bucket();
    attach_each(sandbox, |name| {
        Controller::new(&sandbox.config(name), &bucket, &bucket, observe_only)
    });
}

/// Attaches the functions, with the controller that `make` gives for each name.
pub fn attach_each(sandbox: &Sandbox, make: impl Fn(&str) -> Controller) {
    for function in Function::ALL {
        let controller = make(function.caller());
        sandbox.attach(function, move |payload, deadline| {
            let controller =
                controller.until(Timestamp::try_from(deadline).unwrap_or(Timestamp::MAX));
            Box::pin(async move {
                match function {
                    Function::Register => handle_register(&controller, &payload).await,
                    Function::Reconcile => handle_reconcile(&controller, &payload).await,
                    Function::Cleanup => handle_cleanup(&controller, &payload).await,
                }
            })
        });
    }
}

/// Adds the example application as it is before beanpole: two environments, and a saved configuration.
pub fn add_shop(sandbox: &Sandbox) {
    let environment = |name| NewEnvironment::new("shop", name).label("legacy").rolling();
    sandbox.eb().add_environment(environment("shop-staging"));
    let prod = environment("shop-prod").cname_prefix("shop");
    sandbox.eb().add_environment(prod.option(VARIABLES, "API_KEY", "set-by-hand"));
    sandbox.put_object_in(&sandbox.eb().bucket(), "resources/templates/shop/web", TEMPLATE);
}

/// A zip of these files. The same files always give the same bytes.
pub fn zip(files: &[(&str, &str)]) -> Vec<u8> {
    zip_bytes(files.iter().map(|(name, text)| (*name, text.as_bytes())))
}

/// Writes a folder that `install --from` takes for arm64. The sandbox never runs what is in it.
pub fn write_placeholder_functions(folder: &Path) -> io::Result<()> {
    // An ELF header names its processor at byte 18.
    let binary = [&[0; 18][..], &[183, 0], RELEASE_MARK.as_bytes()].concat();
    for name in ["beanpole-register", "beanpole-reconcile", "beanpole-cleanup"] {
        fs::create_dir_all(folder.join(name))?;
        fs::write(folder.join(name).join("bootstrap.zip"), zip_bytes([("bootstrap", &*binary)]))?;
    }
    Ok(())
}

fn zip_bytes<'a>(files: impl IntoIterator<Item = (&'a str, &'a [u8])>) -> Vec<u8> {
    let write = || {
        let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
        for (name, bytes) in files {
            zip.start_file(name, SimpleFileOptions::DEFAULT)?;
            zip.write_all(bytes)?;
        }
        zip.finish()
    };
    write().expect("memory takes any zip").into_inner()
}
