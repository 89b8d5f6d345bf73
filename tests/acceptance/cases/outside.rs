//! What no AWS call shows: DNS, and a chat channel.

use std::process::Command;

use super::Seen;
use crate::{
    lab::Lab,
    problem::{fail, not_run},
};

/// How long beanpole leaves a pair's old side alone after a swap.
const DRAIN_SECONDS: u32 = 300;

pub async fn dns(lab: &mut Lab<'_>) -> Seen {
    if lab.cloud.is_stand_in() {
        return not_run("A stand-in for AWS has no DNS.");
    }
    let name = lab.described().await?.cname.unwrap_or_default();
    let Ok(dug) = Command::new("dig").args(["+noall", "+answer", &name]).output() else {
        return not_run("It needs the program `dig`.");
    };
    match longest_ttl(&String::from_utf8_lossy(&dug.stdout)) {
        None => not_run("`dig` got no answer for the environment's name."),
        Some(ttl) if ttl <= DRAIN_SECONDS => Ok(format!("The TTL is {ttl} seconds.")),
        Some(ttl) => fail(format!("The TTL is {ttl} seconds.")),
    }
}

/// The longest TTL among the records that `dig` printed.
pub fn longest_ttl(answer: &str) -> Option<u32> {
    let records = answer.lines().filter(|line| !line.starts_with(';'));
    records.filter_map(|line| line.split_whitespace().nth(1)?.parse().ok()).max()
}

pub async fn chat() -> Seen {
    not_run("It needs a person and a chat channel: see docs/dev/acceptance.md.")
}
