//! Moving to another platform branch.

use serde_json::json;

use super::{Branch, Seen};
use crate::{
    lab::{Lab, SUCCEEDED, SUPERSEDED},
    problem::{Result, fail, not_run},
};

/// Makes the environment a pair, and moves one side by itself and the other with a bundle.
pub async fn move_in_place(lab: &mut Lab<'_>) -> Seen {
    let next = &lab.args.next_branch;
    let wanted = match Branch::read(lab.cloud, next).await {
        Ok(branch) if *next != lab.args.branch => branch.recommended,
        _ => return not_run("Give --next-branch a supported branch other than that of --branch."),
    };
    // An earlier case may have left a failed version as the newest, for which a move waits.
    lab.push().await?;
    lab.expect(SUCCEEDED).await?;
    let cname = lab.described().await?.cname.unwrap_or_default();
    lab.files.name = Some("both-sides");
    lab.files.entry["pair"] = json!([lab.environment(), lab.cloud.name.of("web-2")]);
    lab.files.entry["cname_prefix"] = json!(beanpole::model::options::cname_prefix(&cname));
    lab.apply().await?;
    lab.expect(SUCCEEDED).await?;

    lab.files.entry["branch"] = json!(next);
    lab.apply().await?;
    expect_swap(lab).await?;
    lab.push().await?;
    expect_swap(lab).await?;
    for env in lab.cloud.living_environments().await? {
        if env.platform_arn() != Some(&wanted) {
            return fail(format!("two swaps succeeded, but a side is not on {next}"));
        }
    }
    Ok("One side moved in place by itself, and the other with a new bundle.".into())
}

/// Waits for a swap to succeed. Nothing may fail on the way.
async fn expect_swap(lab: &mut Lab<'_>) -> Result {
    loop {
        let notice = lab.next_ending().await?;
        match notice.event.as_str() {
            SUCCEEDED if notice.change.as_deref() == Some("swap") => return Ok(()),
            SUCCEEDED | SUPERSEDED => {}
            _ => return notice.unexpected(),
        }
    }
}
