//! An installation's two stacks, and following CloudFormation's work on them.

use aws_config::{Region, SdkConfig};

use super::tags;
use crate::{
    aws::{
        self,
        cloudformation::{Change, CloudFormation, Proposal, Review},
        stack::Stack,
    },
    cli::{Out, Stop, args::Global, follow::Pace, session::locate},
};

/// A stack that has only been proposed. It has no template, and so no description.
pub const PROPOSED: &str = "REVIEW_IN_PROGRESS";
const GONE: &str = "DELETE_COMPLETE";

/// One of the two stacks: its name, and how its description begins.
pub struct Part {
    pub name: String,
    description: &'static str,
}

pub struct Site<'a> {
    pub out: &'a Out,
    pub config: SdkConfig,
    pub main: Part,
    pub code: Part,
    formation: CloudFormation,
}

impl<'a> Site<'a> {
    pub async fn open(
        global: &Global,
        out: &'a Out,
        config: Option<SdkConfig>,
    ) -> Result<Self, Stop> {
        let (config, name) = locate(global, config).await?;
        // Lambda allows a name 64 characters, and the longest is STACK-reconcile.
        if !(name.len() <= 54
            && name.starts_with(|it: char| it.is_ascii_alphabetic())
            && name.chars().all(|it| it.is_ascii_alphanumeric() || it == '-'))
        {
            let rule =
                "a stack's name is a letter followed by up to 53 letters, digits and hyphens";
            return Err(Stop::usage(rule));
        }
        let config = aws::configure(&config);
        Ok(Self {
            out,
            code: Part {
                name: format!("{name}-code"),
                description: "Holds the code of beanpole's ",
            },
            main: Part { name, description: "beanpole keeps " },
            formation: CloudFormation::new(&config),
            config,
        })
    }

    /// Who is acting, and where.
    pub async fn place(&self) -> Result<String, Stop> {
        let caller = aws::stack::caller(&self.config).await?.unwrap_or_default();
        let region = self.config.region().map(Region::as_ref).unwrap_or_default();
        Ok(format!("in {region}, as {caller}"))
    }

    /// The stack, once whatever is under way there has ended. Someone else's is refused, since our
    /// template would delete all that it holds.
    pub async fn find(&self, Part { name, description }: &Part) -> Result<Option<Stack>, Stop> {
        loop {
            let Some(stack) = Stack::find(&self.config, name).await? else { return Ok(None) };
            if stack.status == PROPOSED {
                return Ok(Some(stack));
            } else if !stack.description.starts_with(description) {
                let fix = "choose another name with --stack";
                return Err(Stop::failed(format!("the stack {name} is not beanpole's: {fix}")));
            } else if !stack.status.ends_with("_IN_PROGRESS") {
                return Ok(Some(stack));
            }
            self.out.progress(format!("{name} is {}: waiting for that to end", stack.status));
            self.follow(&stack.id, None, async { Ok(()) }).await?;
        }
    }

    /// Shows what a template would change, and carries that out. Returns the stack and the changes.
    pub async fn deploy(
        &self,
        Part { name, .. }: &Part,
        old: Option<&Stack>,
        proposal: Proposal<'_>,
        yes: bool,
    ) -> Result<(Stack, Vec<Change>), Stop> {
        let (formation, mut pace) = (&self.formation, Pace::default());
        let Proposal { parameters, tags, .. } = proposal;
        let set = formation.propose(name, old.is_none(), proposal).await?;
        let changes = loop {
            match formation.review(&set).await? {
                Review::Pending => pace.pause().await,
                Review::Changes(changes) => break Some(changes),
                Review::Unchanged => break None,
                Review::Refused(why) => {
                    return Err(Stop::failed(format!(
                        "CloudFormation refused to change {name}: {why}"
                    )));
                }
            }
        };
        if let Some(changes) = &changes {
            self.out.heading(format!("{name}:"));
            for (key, new) in parameters {
                if old.and_then(|old| old.parameters.get(key)).map_or("", |it| it) != new {
                    self.out.line(format!("  set {key} to {new:?}"));
                }
            }
            tags::show(self.out, old, tags);
            for Change { action, resource, kind } in changes {
                self.out.line(format!("  {action} {resource} ({kind})"));
            }
            if !yes && self.out.confirm(&format!("Do this to {name}?")).is_err() {
                formation.discard(&set).await;
                let rest = old.map_or(": `beanpole uninstall` removes what was prepared", |_| "");
                return Err(Stop::failed(format!("{name} was not changed{rest}")));
            }
            let (before, goal) =
                old.map_or((PROPOSED, "CREATE_COMPLETE"), |old| (&old.status, "UPDATE_COMPLETE"));
            self.follow(&set.stack, Some((before, goal)), formation.execute(&set)).await?;
        } else {
            formation.discard(&set).await;
        }
        let stack = Stack::find(&self.config, &set.stack).await?;
        Ok((
            stack.ok_or(Stop::failed(format!("{name} was deleted meanwhile")))?,
            changes.unwrap_or_default(),
        ))
    }

    pub async fn delete(&self, stack: &Stack) -> Result<(), Stop> {
        self.follow(&stack.id, Some((&stack.status, GONE)), self.formation.delete(&stack.id)).await
    }

    /// Makes a call, and shows the stack's events until it is at rest. If the call is to lead from one
    /// status to another, any other end is a failure.
    async fn follow(
        &self,
        id: &str,
        course: Option<(&str, &str)>,
        call: impl Future<Output = aws::Result<()>>,
    ) -> Result<(), Stop> {
        let mut last = self.formation.events(id, None).await?.pop().map(|event| event.id);
        call.await?;
        let lost = |error| Stop::failed(format!("{error}. CloudFormation goes on: run this again"));
        let (mut has_begun, mut cause, mut pace) = (course.is_none(), None, Pace::default());
        loop {
            let stack = Stack::find(&self.config, id).await.map_err(lost)?;
            let status = stack.as_ref().map_or(GONE, |stack| &stack.status);
            // Just after the call, the status may still be the earlier one.
            has_begun |= course.is_some_and(|(before, _)| status != before);
            let is_over = has_begun && !status.ends_with("_IN_PROGRESS");
            let events = match stack {
                Some(_) => self.formation.events(id, last.as_deref()).await.map_err(lost)?,
                None => Vec::new(),
            };
            for event in events {
                let line = format!("{} {} {}", event.resource, event.status, event.reason);
                self.out.progress(line.trim_end());
                cause = cause
                    .or(event.is_cause().then(|| format!("{}: {}", event.resource, event.reason)));
                (last, has_begun) = (Some(event.id), true);
            }
            if is_over && course.is_some_and(|(_, goal)| status != goal) {
                let (name, cause) =
                    (stack.as_ref().map_or(id, |it| &it.name), cause.unwrap_or("see above".into()));
                return Err(Stop::failed(format!(
                    "{name} is {status}. Mend this, and run it again: {cause}"
                )));
            } else if is_over {
                return Ok(());
            }
            pace.pause().await;
        }
    }
}
