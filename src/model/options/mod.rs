//! What is known about Beanstalk's options: how values compare, and where they apply.
//!
//! A missed change is worse than a needless update, so whatever no rule knows compares exactly
//! and applies everywhere.

mod cname;
mod compare;
mod guard;
mod kind;
mod lookup;
mod rule;
mod scope;
mod table;
#[cfg(test)]
mod tests;

pub use cname::cname_prefix;
pub use compare::{canonical, groups, hidden, same};
pub use guard::{has_database, refuse, stale_policy};
pub use lookup::{fixed, in_vpc, left_out, platform_owned, suggest};
pub use scope::Context;
