//! What Beanstalk says of platform versions and their branches.

use aws_sdk_elasticbeanstalk::types::{PlatformDescription, PlatformFilter};

use super::{
    beanstalk::{Beanstalk, Repeat},
    error::Result,
};
use crate::model::{Branch, BranchState, PlatformArn};

/// The branch of a platform version. A retired one may list no versions, so its state is asked apart.
pub async fn branch(eb: &Beanstalk, of: &PlatformArn) -> Result<Branch> {
    let described = describe(eb, of).await?;
    // AWS documents these words in lower case, and has been seen to capitalise them.
    let state =
        match &*described.platform_branch_lifecycle_state().unwrap_or_default().to_lowercase() {
            "beta" => Some(BranchState::Beta),
            "supported" => Some(BranchState::Supported),
            "deprecated" => Some(BranchState::Deprecated),
            "retired" => Some(BranchState::Retired),
            _ => None,
        };
    let name = described.platform_branch_name().unwrap_or(of.branch());
    let filter = PlatformFilter::builder().r#type("PlatformBranchName").operator("=").values(name);
    let request = eb.client.list_platform_versions().filters(filter.build());
    let send = |token| request.clone().set_next_token(token).send();
    let call = "elasticbeanstalk:ListPlatformVersions";
    let listed =
        eb.pages(call, send, |page| (page.platform_summary_list, page.next_token), |it| it);
    let mut branch = Branch { state, ..Branch::default() };
    for summary in listed.await? {
        let arn = summary.platform_arn().and_then(PlatformArn::parse);
        let Some(arn) = arn.filter(|arn| arn.branch() == of.branch()) else { continue };
        if summary
            .platform_lifecycle_state()
            .is_some_and(|it| it.eq_ignore_ascii_case("recommended"))
        {
            branch.recommended = Some(arn.version().into());
        }
        branch.versions.push(arn.version().into());
    }
    Ok(branch)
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
