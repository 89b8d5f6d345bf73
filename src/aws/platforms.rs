//! What Beanstalk says of platform versions and their branches.

use std::collections::BTreeSet;

use aws_sdk_elasticbeanstalk::types::{PlatformBranchSummary, PlatformDescription, PlatformFilter};

use super::{
    beanstalk::{Beanstalk, Repeat},
    error::Result,
};
use crate::model::{Branch, BranchState, OptionKey, PlatformArn, meant_branch, successor_branch};

/// A branch, with any version `of` it that runs. A retired one may list no versions, so its state is
/// asked of that version.
pub async fn branch(eb: &Beanstalk, name: &str, of: Option<&PlatformArn>) -> Result<Branch> {
    let described = match of {
        Some(of) => describe(eb, of).await?,
        None => PlatformDescription::builder().build(),
    };
    let listed_as = described.platform_branch_name().unwrap_or(name);
    let filter =
        PlatformFilter::builder().r#type("PlatformBranchName").operator("=").values(listed_as);
    let request = eb.client.list_platform_versions().filters(filter.build());
    let send = |token| request.clone().set_next_token(token).send();
    let call = "elasticbeanstalk:ListPlatformVersions";
    let listed =
        eb.pages(call, send, |page| (page.platform_summary_list, page.next_token), |it| it);
    let mut branch =
        Branch { state: state(described.platform_branch_lifecycle_state()), ..Branch::default() };
    let mut arns = Vec::new();
    for summary in listed.await? {
        let arn = summary.platform_arn().and_then(PlatformArn::parse);
        let Some(arn) = arn.filter(|arn| arn.branch() == name) else { continue };
        let is_recommended = summary
            .platform_lifecycle_state()
            .is_some_and(|it| it.eq_ignore_ascii_case("recommended"));
        if is_recommended {
            branch.recommended = Some(arn.version().into());
        }
        branch.state = branch.state.or(state(summary.platform_branch_lifecycle_state()));
        branch.versions.push(arn.version().into());
        arns.push((is_recommended, arn));
    }
    let newest = arns.into_iter().max_by_key(|(is_recommended, arn)| (*is_recommended, arn.rank()));
    branch.newest = newest.map(|(_, arn)| arn);
    let is_unknown = of.is_none() && branch.newest.is_none();
    if is_unknown || branch.state.and_then(BranchState::decline).is_some() {
        // Only a suggestion depends on this.
        let all = branches(eb)
            .await
            .inspect_err(|error| tracing::warn!(%error, "the branches could not be listed"));
        suggest(&mut branch, name, all.unwrap_or_default());
    }
    Ok(branch)
}

fn suggest(branch: &mut Branch, name: &str, all: Vec<(String, Option<BranchState>)>) {
    branch.state =
        branch.state.or(all.iter().find(|(it, _)| it == name).and_then(|(_, state)| *state));
    let supported = all.into_iter().filter(|(_, state)| *state == Some(BranchState::Supported));
    let supported = Vec::from_iter(supported.map(|(name, _)| name));
    branch.instead = match branch.state {
        Some(_) => successor_branch(name, &supported).cloned(),
        None => meant_branch(name, &supported).cloned(),
    };
}

/// The name and the state of every branch.
async fn branches(eb: &Beanstalk) -> Result<Vec<(String, Option<BranchState>)>> {
    let send = |token| eb.client.list_platform_branches().set_next_token(token).send();
    let call = "elasticbeanstalk:ListPlatformBranches";
    let convert = |it: PlatformBranchSummary| {
        (it.branch_name().unwrap_or_default().into(), state(it.lifecycle_state()))
    };
    eb.pages(call, send, |page| (page.platform_branch_summary_list, page.next_token), convert).await
}

/// AWS documents these words in lower case, and has been seen to capitalise them.
fn state(word: Option<&str>) -> Option<BranchState> {
    match &*word?.to_lowercase() {
        "beta" => Some(BranchState::Beta),
        "supported" => Some(BranchState::Supported),
        "deprecated" => Some(BranchState::Deprecated),
        "retired" => Some(BranchState::Retired),
        _ => None,
    }
}

/// The options that a platform version has.
pub async fn options(eb: &Beanstalk, of: &PlatformArn) -> Result<BTreeSet<OptionKey>> {
    let send = || eb.client.describe_configuration_options().platform_arn(of.as_str()).send();
    let output =
        eb.call("elasticbeanstalk:DescribeConfigurationOptions", Repeat::Always, send).await?;
    let rows = output.options().iter();
    Ok(rows.filter_map(|row| Some(OptionKey::new(row.namespace()?, None, row.name()?))).collect())
}

/// The ids of the images that a platform version comes with.
pub async fn images(eb: &Beanstalk, of: &PlatformArn) -> Result<Vec<String>> {
    let described = describe(eb, of).await?;
    let ids = described.custom_ami_list().iter().filter_map(|image| image.image_id());
    Ok(ids.filter(|id| !id.is_empty()).map(Into::into).collect())
}

async fn describe(eb: &Beanstalk, arn: &PlatformArn) -> Result<PlatformDescription> {
    let send = || eb.client.describe_platform_version().platform_arn(arn.as_str()).send();
    let output = eb.call("elasticbeanstalk:DescribePlatformVersion", Repeat::Always, send).await?;
    Ok(output.platform_description.unwrap_or_else(|| PlatformDescription::builder().build()))
}
