//! Finding the account, the stack, and what a name refers to.

use std::{env, sync::Arc, time::Duration};

use aws_config::{
    BehaviorVersion, Region, SdkConfig, profile::ProfileFileCredentialsProvider,
    provider_config::ProviderConfig,
};
use aws_credential_types::provider::SharedCredentialsProvider;
use jiff::SignedDuration;
use tokio::time::timeout;

use super::{Out, Stop, args::Global};
use crate::{
    aws::{self, Filter, stack::Stack},
    controller::{Controller, command::complete},
    model::{
        App, AppRecord, Author, EntryRecord, EnvName, EnvRecord, Environment, Group, Label, ROOT,
        UNKNOWN, list,
    },
    plan::Target,
};

const DEFAULT_STACK: &str = "beanpole";

pub struct Session {
    pub out: Out,
    pub config: SdkConfig,
    pub stack: String,
    /// The options that chose the account and the region.
    pub place: String,
    pub cx: Controller,
}

pub enum Named {
    Entries(Entries),
    Application(App),
}

/// What a name stands for: one environment or pair, or the members of a group.
pub struct Entries {
    pub app: App,
    pub name: EnvName,
    pub group: Option<Arc<Group>>,
}

impl Entries {
    /// The name that was given, or its members' in their order.
    pub fn names(&self) -> &[EnvName] {
        self.group.as_ref().map_or(std::slice::from_ref(&self.name), |group| &group.members)
    }

    /// The one entry, for a command or an option that cannot be given to a group.
    pub fn only(self) -> Result<(App, EnvName), Stop> {
        match self.group {
            None => Ok((self.app, self.name)),
            Some(group) => Err(Stop::usage(format!(
                "{} is a group, and this is for one entry: name one of {}",
                group.name,
                list(&group.members)
            ))),
        }
    }
}

enum Known {
    Entry,
    Group(Arc<Group>),
    /// It has records, and the manifest no longer names it.
    Former,
    Nothing,
}

impl Session {
    pub async fn open(global: &Global, out: Out, config: Option<SdkConfig>) -> Result<Self, Stop> {
        let own = config.is_none();
        let variable = |name| variable(name).filter(|_| own);
        let (config, stack) = locate(global, config).await?;
        let (bucket, table) = match (variable("BEANPOLE_BUCKET"), variable("BEANPOLE_TABLE")) {
            (Some(bucket), Some(table)) if global.stack.is_none() => (bucket, table),
            (Some(_), None) | (None, Some(_)) if global.stack.is_none() => {
                return Err(Stop::usage("set both BEANPOLE_BUCKET and BEANPOLE_TABLE, or neither"));
            }
            _ => {
                let mut outputs = find_stack(&config, &stack).await?.outputs;
                let foreign =
                    format!("the stack {stack} is not beanpole's, or is not complete yet");
                let found = outputs.remove("Bucket").zip(outputs.remove("Table"));
                found.ok_or(Stop::failed(foreign))?
            }
        };
        let cx = Controller::new(&config, &bucket, &table, false);
        Ok(Self { out, config, stack, place: global.place(), cx })
    }

    /// Puts all that it records down to the caller. A rollback must not wait for AWS to say who that is.
    pub async fn sign(&mut self, reason: Option<&str>) {
        let asked = timeout(Duration::from_secs(5), aws::stack::caller(&self.config)).await;
        let actor = asked.ok().and_then(Result::ok).flatten();
        if actor.is_none() {
            self.out.progress(format!(
                "warning: STS did not say who you are, so the actor is {UNKNOWN}"
            ));
        }
        self.cx.ledger.author = Author::new(actor.as_deref().unwrap_or(UNKNOWN), reason);
    }

    /// The label that this one is, or is short for.
    pub async fn label(&self, app: &App, typed: &Label) -> Result<Label, Stop> {
        let label = complete(&self.cx, app, typed).await?;
        if label != *typed {
            self.out.progress(format!("{typed} is short for {label}"));
        }
        Ok(label)
    }

    pub async fn find_stack(&self) -> Result<Stack, Stop> {
        find_stack(&self.config, &self.stack).await
    }

    /// A controller for work that leaves marks in the ledger, which expire if the command dies.
    pub fn for_minutes(&self, minutes: i64) -> Controller {
        self.cx.until(self.cx.now() + SignedDuration::from_mins(minutes))
    }

    pub async fn require_application(&self, app: &App) -> Result<(), Stop> {
        let all = self.cx.beanstalk.applications(None).await?;
        if all.iter().any(|listed| listed.name == *app) {
            return Ok(());
        }
        let region = self.config.region().map(Region::as_ref).unwrap_or_default();
        let fix = how_to_find(all.iter().map(|listed| &listed.name));
        Err(Stop::failed(format!("there is no application {app} in {region}: {fix}")))
    }

    /// An environment or a pair, given as `NAME` or `APP/NAME`.
    pub async fn environment(&self, text: &str) -> Result<(App, EnvName), Stop> {
        self.entries(text).await?.only()
    }

    /// As `environment`, for a command that takes a group too.
    pub async fn entries(&self, text: &str) -> Result<Entries, Stop> {
        let unknown =
            || Stop::failed(format!("there is no environment {text}: see `beanpole status`"));
        self.find_entries(text).await?.ok_or_else(unknown)
    }

    pub async fn named(&self, text: &str) -> Result<Named, Stop> {
        let app = match text.parse::<App>() {
            Ok(app) if self.cx.ledger.get::<AppRecord>(ROOT, &app).await?.exists() => Some(app),
            _ => None,
        };
        match (self.find_entries(text).await?, app) {
            (Some(entries), None) => Ok(Named::Entries(entries)),
            (None, Some(app)) => Ok(Named::Application(app)),
            (Some(Entries { app, name, .. }), Some(_)) => Err(Stop::usage(format!(
                "{text} is both an environment and an application: write {app}/{name} or {text}/"
            ))),
            (None, None) => match text.strip_suffix('/').and_then(|app| app.parse().ok()) {
                Some(app) => self.require_application(&app).await.map(|()| Named::Application(app)),
                // The ledger knows an application only from its first reconcile on.
                None => {
                    let all = self.cx.beanstalk.applications(None).await?;
                    let app = all.into_iter().find(|listed| &*listed.name == text);
                    app.map(|app| Named::Application(app.name)).ok_or(Stop::failed(format!(
                        "there is no environment or application {text}: see `beanpole status`"
                    )))
                }
            },
        }
    }

    /// What an application knows of a name.
    async fn look_up(&self, app: &App, name: &EnvName) -> Result<Known, Stop> {
        let Controller { files, ledger, .. } = &self.cx;
        let loaded = files.manifest_in_force(app).await?;
        let manifest = loaded.in_force();
        Ok(if let Some(group) = manifest.and_then(|it| it.groups.get(name)) {
            Known::Group(group.clone())
        } else if manifest.is_some_and(|it| Target::named(it, name).is_some()) {
            Known::Entry
        } else if ledger.get::<EnvRecord>(app, name).await?.exists()
            || ledger.get::<EntryRecord>(app, name).await?.exists()
        {
            Known::Former
        } else {
            Known::Nothing
        })
    }

    /// As `entries`, for a name that may be none.
    pub async fn find_entries(&self, text: &str) -> Result<Option<Entries>, Stop> {
        let (app, name) =
            text.split_once('/').map_or((None, text), |(app, name)| (Some(app), name));
        let Ok(name) = name.parse::<EnvName>() else { return Ok(None) };
        let filter = Filter { names: vec![name.clone()], ..Filter::default() };
        let living = self.cx.beanstalk.environments(&filter).await?.into_iter();
        let mut apps: Vec<_> = living.filter(Environment::is_alive).map(|env| env.app).collect();
        let (mut former, mut unread, mut group) = (Vec::new(), None, None);
        let wanted = |found: &App| app.is_none_or(|app| app == &**found);
        for app in self.cx.ledger.applications().await?.into_iter().filter(wanted) {
            match self.look_up(&app, &name).await {
                Ok(Known::Entry) => apps.push(app),
                Ok(Known::Group(found)) => {
                    group = Some(found);
                    apps.push(app);
                }
                Ok(Known::Former) => former.push(app),
                Ok(Known::Nothing) => {}
                // Another application's fault must not keep a command from this one.
                Err(error) => unread = Some(error),
            }
        }
        apps.retain(wanted);
        apps.extend(former.into_iter().find(wanted).filter(|_| apps.is_empty()));
        unread.filter(|_| apps.is_empty()).map_or(Ok(()), Err)?;
        apps.sort();
        apps.dedup();
        match apps.as_slice() {
            [] | [_] => Ok(apps.pop().map(|app| Entries { app, name, group })),
            _ => Err(Stop::usage(format!("{} each name {name}: write APP/{name}", list(&apps)))),
        }
    }
}

/// The fix for naming an application that is not among those that exist.
pub fn how_to_find<'a>(existing: impl IntoIterator<Item = &'a App>) -> String {
    match list(existing).as_str() {
        "" => "check --region and --profile".into(),
        others => format!("choose from {others}"),
    }
}

fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

/// The account and the stack's name. With a `config` given, the process's variables do not count.
pub async fn locate(
    global: &Global,
    config: Option<SdkConfig>,
) -> Result<(SdkConfig, String), Stop> {
    let named = global.stack.clone().or(variable("BEANPOLE_STACK").filter(|_| config.is_none()));
    let config = match config {
        Some(config) => config,
        None => load(global).await?,
    };
    Ok((config, named.unwrap_or(DEFAULT_STACK.into())))
}

async fn load(global: &Global) -> Result<SdkConfig, Stop> {
    // The SDK's own HTTP client honours the proxy variables, as the AWS CLI does.
    let mut loader = aws_config::defaults(BehaviorVersion::latest());
    if let Some(profile) = &global.profile {
        loader = loader.profile_name(profile);
    }
    if let Some(region) = &global.region {
        loader = loader.region(Region::new(region.clone()));
    }
    let mut config = loader.load().await;
    if let Some(profile) = &global.profile {
        // As in the AWS CLI, a profile that is asked for beats keys in the environment.
        let place = ProviderConfig::without_region().with_region(config.region().cloned());
        let provider =
            ProfileFileCredentialsProvider::builder().configure(&place).profile_name(profile);
        let provider = SharedCredentialsProvider::new(provider.build());
        config = config.into_builder().credentials_provider(provider).build();
    }
    let unset = "no AWS region is set: pass --region, set AWS_REGION, or run `aws configure`";
    if config.region().is_some() { Ok(config) } else { Err(Stop::failed(unset)) }
}

async fn find_stack(config: &SdkConfig, name: &str) -> Result<Stack, Stop> {
    let region = config.region().map(Region::as_ref).unwrap_or_default();
    let missing =
        || format!("there is no stack {name} in {region}: run `beanpole install`, or pass --stack");
    Stack::find(config, name).await?.ok_or_else(|| Stop::failed(missing()))
}
