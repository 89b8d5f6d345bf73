//! What is known about Beanstalk's options: how values compare, and where they apply.
//!
//! A missed change is worse than a needless update, so whatever no rule knows compares exactly
//! and applies everywhere.

mod cname;
mod compare;
mod contradiction;
mod database;
mod downtime;
mod guard;
mod kind;
mod lookup;
mod naming;
mod ownership;
mod related;
mod rule;
mod schedule;
mod scope;
mod secrecy;
mod size;
mod table;
#[cfg(test)]
mod tests;

pub use cname::{cname_prefix, is_generated};
pub use compare::{canonical, groups, hidden, same};
pub use contradiction::{balancer_contradiction, launch_contradiction};
pub use database::{
    adds_database, deletes_database, endangers_database, has_database, is_of_database, unasked_loss,
};
pub use downtime::Replacement;
pub use guard::{fixed, is_reversible, refuse};
pub use lookup::{check_namespace, in_vpc, left_out, platform_owned, suggest, suggest_namespace};
pub use lookup::{is_of_branch, is_offered};
pub use naming::{named, short_name, short_names};
pub use ownership::{is_particular, may_hide_own_group, without_foreign};
pub use related::{alias, has_spot_pool, instance_types, is_structural, leads, makes_immutable};
pub use related::{needs_split, replaces_instances, sizes, sizes_clash, text_of};
pub use schedule::{has_schedule, is_scheduled};
pub use scope::Context;
pub use secrecy::{is_harmless, looks_secret, may_be_secret};
pub use size::Size;
