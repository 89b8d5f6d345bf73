//! `demo`: the production functions against the sandbox, on a clock that jumps over waits.
//!
//! Every claim is read back from the sandbox's own state, not from the ledger.

use std::time::Duration;

use console::Style;
use serde_json::json;

use crate::{
    cli::{Exit, Exited, Out, Session, Stop, args::Global, args::Remote, commands},
    local::{self, TEMPLATE},
    model::{App, VARIABLES},
    sandbox::{Ending, Environment, Health, NewEnvironment, Sandbox, Setup},
};

const MANIFEST: &str = include_str!("../../../examples/shop/beanpole.yml");
const APP: [(&str, &str); 2] = [
    ("application.py", include_str!("../../../examples/shop/app/application.py")),
    ("Procfile", include_str!("../../../examples/shop/app/Procfile")),
];

const STAGING: &str = "shop-staging";
const PROD: &str = "shop-prod";
const EUROPE: &str = "shop-europe";

struct Demo<'a> {
    sandbox: Sandbox,
    /// A second stack, in another account and region, which may promote from the first.
    abroad: Sandbox,
    out: &'a Out,
    /// How many of the events on each one's bus have been shown.
    shown: [usize; 2],
    checks: Vec<String>,
}

fn bundle(label: &str) -> Vec<u8> {
    local::zip(&[APP[0], APP[1], ("RELEASE", label)])
}

pub async fn run(out: &Out) -> Exited {
    let [sandbox, abroad] = local::start_linked(local::chain(&Setup::default())).await;
    local::attach(&sandbox, false);
    local::attach(&abroad, false);
    local::add_shop(&sandbox);
    abroad.eb().add_environment(NewEnvironment::new("shop", EUROPE).label("legacy"));
    out.line("This runs against a local stand-in for AWS. The times are its clock's.");
    let mut demo = Demo { sandbox, abroad, out, shown: [0; 2], checks: Vec::new() };

    demo.step("Upload a manifest, a template and v1.zip. Staging follows uploads, and production is promoted");
    demo.sandbox.put_object("shop/templates/web.cfg.yml", TEMPLATE);
    demo.sandbox.put_object("shop/beanpole.yml", MANIFEST);
    demo.upload("v1");
    demo.minutes(10).await;
    demo.check("staging runs v1 while production waits out the soak", demo.runs(["v1", "legacy"]))?;
    demo.minutes(15).await;
    demo.check("both run v1", demo.runs(["v1", "v1"]))?;

    demo.step("Edit the template. Staging takes it first");
    demo.sandbox.put_object("shop/templates/web.cfg.yml", TEMPLATE.replace("Hello", "Welcome"));
    demo.minutes(20).await;
    let (staging, prod) = (demo.env(STAGING)?, demo.env(PROD)?);
    let greets = [&staging, &prod].iter().all(|env| env.variable("GREETING") == Some("Welcome"));
    demo.check("both have the new GREETING", greets)?;
    let min_size = prod.option("aws:autoscaling:asg", "MinSize");
    demo.check("production kept its own MinSize", min_size == Some("2"))?;
    let api_key = prod.variable("API_KEY");
    demo.check("production kept a variable set by hand", api_key == Some("set-by-hand"))?;

    demo.step("Edit the template badly. Staging turns Red");
    let sickens = Ending::Turns(Health::Red, Duration::from_secs(30));
    demo.sandbox.eb().on_value(VARIABLES, "GREETING", "Broken", sickens);
    demo.sandbox.put_object("shop/templates/web.cfg.yml", TEMPLATE.replace("Hello", "Broken"));
    demo.minutes(15).await;
    let (staging, after) = (demo.env(STAGING)?, demo.env(PROD)?);
    let is_back =
        staging.variable("GREETING") == Some("Welcome") && staging.health == Health::Green;
    demo.check("staging has its GREETING back, and is Green", is_back)?;
    demo.check("production never saw the edit", after.updated == prod.updated)?;
    demo.sandbox.put_object("shop/templates/web.cfg.yml", TEMPLATE.replace("Hello", "Welcome"));
    demo.minutes(5).await;

    demo.step("Upload v2.zip, which fails to deploy");
    demo.sandbox.eb().on_label("v2", Ending::Fails);
    demo.upload("v2");
    demo.minutes(20).await;
    let instances = demo.env(STAGING)?.instances;
    let is_back = instances.iter().all(|instance| instance.label.as_deref() == Some("v1"));
    demo.check("every staging instance is back on v1", is_back)?;
    demo.check("production never saw v2", demo.runs(["v1", "v1"]))?;

    demo.step("Upload v3.zip");
    demo.upload("v3");
    demo.minutes(25).await;
    demo.check("both run v3", demo.runs(["v3", "v3"]))?;

    demo.step(
        "AWS recommends a new platform version. Within a day staging takes it, and then production",
    );
    demo.sandbox.eb().release_platform("4.7.1");
    demo.sandbox.skip(Duration::from_secs(24 * 3600));
    demo.minutes(20).await;
    demo.check(
        "staging is on 4.7.1 while production waits out the soak",
        demo.is_on(["4.7.1", "4.7.0"]),
    )?;
    demo.minutes(15).await;
    demo.check("both are on 4.7.1", demo.is_on(["4.7.1", "4.7.1"]))?;

    demo.step("Eight days pass, and cleanup runs");
    demo.sandbox.skip(Duration::from_secs(8 * 24 * 3600));
    demo.minutes(80).await;
    let labels = demo.sandbox.eb().versions("shop").into_iter().map(|version| version.label);
    let is_cleaned = labels.eq(["legacy", "v1", "v3"]);
    demo.check("v2 is gone for good; v1 stays as the rollback target", is_cleaned)?;

    demo.promote_abroad().await?;
    let none_is_dead = [&demo.sandbox, &demo.abroad].iter().all(|it| it.dead_letters().is_empty());
    demo.check("no message was dead-lettered", none_is_dead)?;

    let shown = if out.json { Out::keeping(false) } else { out.clone() };
    let session =
        Session::open(&Global::default(), shown, Some(demo.sandbox.config("operator"))).await?;
    let app = App::known("shop");
    for (typed, command) in [
        ("status", Remote::Status { name: None }),
        ("status shop-staging", Remote::Status { name: Some(STAGING.into()) }),
        ("versions shop", Remote::Versions { app }),
    ] {
        demo.step(&format!("$ beanpole {typed}"));
        Box::pin(commands::run(&session, command)).await?;
    }
    out.value(&json!({ "checks": demo.checks }));
    Ok(Exit::Fine)
}

impl Demo<'_> {
    async fn promote_abroad(&mut self) -> Result<(), Stop> {
        self.step("Production shares what it has run well. A stack in another account and region promotes from it");
        let sharing = MANIFEST.replace("    soak: 10m\n", "    soak: 10m\n    share: true\n");
        self.sandbox.put_object("shop/beanpole.yml", sharing);
        self.minutes(1).await;
        let manifest = format!(
            "stacks: {{home: {}}}\nenvironments: {{{EUROPE}: {{promote: home/{PROD}, soak: 10m}}}}",
            local::address(&self.sandbox)
        );
        self.abroad.put_object("shop/beanpole.yml", manifest);
        self.minutes(20).await;
        let label = self.abroad.eb().environment(EUROPE).and_then(|env| env.label);
        self.check(
            "the other account runs v3, which nobody uploaded there",
            label.as_deref() == Some("v3"),
        )?;
        let objects = self.abroad.objects(&self.abroad.bucket());
        let has_copy = objects.iter().any(|object| object.body == bundle("v3"));
        self.check("it has the very bytes in a bucket of its own", has_copy)
    }

    fn step(&self, title: &str) {
        self.out.line("");
        self.out.heading(title);
    }

    fn upload(&self, label: &str) {
        self.sandbox.put_object(&format!("shop/{label}.zip"), bundle(label));
    }

    /// Advances the clock, and shows what beanpole published meanwhile.
    async fn minutes(&mut self, minutes: u64) {
        self.sandbox.advance(Duration::from_secs(60 * minutes)).await;
        let mut news = Vec::new();
        for (sandbox, shown) in [&self.sandbox, &self.abroad].into_iter().zip(&mut self.shown) {
            let unshown = sandbox.published().split_off(*shown);
            *shown += unshown.len();
            news.extend(unshown.into_iter().filter(|it| it["source"] == "beanpole"));
        }
        news.sort_by_key(|event| event["time"].to_string());
        for event in news {
            let text = |name: &str| event["detail"][name].as_str().unwrap_or_default();
            let time = text("time").get(11..19).unwrap_or_default();
            let lead = format!("  {time}  {:<12}", text("environment"));
            self.out.columns([(&*lead, 0, Style::new())], text("message"), &Style::new());
        }
    }

    fn env(&self, name: &str) -> Result<Environment, Stop> {
        self.sandbox.eb().environment(name).ok_or_else(|| Stop::failed(format!("{name} is gone")))
    }

    fn runs(&self, labels: [&str; 2]) -> bool {
        let runs =
            |(name, label)| self.env(name).is_ok_and(|env| env.label.as_deref() == Some(label));
        [STAGING, PROD].into_iter().zip(labels).all(runs)
    }

    fn is_on(&self, platforms: [&str; 2]) -> bool {
        let is_on = |(name, version)| {
            self.env(name).is_ok_and(|env| env.platform_version() == Some(version))
        };
        [STAGING, PROD].into_iter().zip(platforms).all(is_on)
    }

    fn check(&mut self, claim: &str, holds: bool) -> Result<(), Stop> {
        if !holds {
            return Err(Stop::failed(format!("the sandbox does not show that {claim}")));
        }
        self.out.line(format!("  ok: {claim}"));
        self.checks.push(claim.into());
        Ok(())
    }
}
