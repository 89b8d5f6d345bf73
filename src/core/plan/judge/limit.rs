//! How long an update may take before a person hears of it.

use jiff::SignedDuration;

use crate::model::{OptionKey, Options};

/// The limit of a launch, and the least limit of an update.
pub const UPDATE_LIMIT: SignedDuration = SignedDuration::from_mins(60);

/// The time allowed besides batches and evaluation, for instances to start and stop.
const OVERHEAD: SignedDuration = SignedDuration::from_mins(30);

const COMMAND: &str = "aws:elasticbeanstalk:command";
const ROLLING: &str = "aws:autoscaling:updatepolicy:rollingupdate";

/// The longest that a deploy or a settings update may rightly take under these settings.
pub fn update_limit(held: &Options) -> SignedDuration {
    let text = |namespace, name| {
        held.get(&OptionKey::new(namespace, None, name)).map_or("", |value| value.expose())
    };
    let is = |namespace, name, value: &str| text(namespace, name).eq_ignore_ascii_case(value);
    let number = |namespace, name, default| {
        text(namespace, name).parse::<u16>().map_or(default, i64::from).max(1)
    };
    let seconds = |name, default| {
        let time = text(ROLLING, name).parse::<SignedDuration>();
        time.map_or(default, |time| time.as_secs().clamp(0, 3600))
    };
    let instances = number("aws:autoscaling:asg", "MaxSize", 4);
    let batches = |size: i64| (instances + size - 1) / size;

    let size = number(COMMAND, "BatchSize", 100);
    let command = number(COMMAND, "Timeout", 600);
    let is_fixed = is(COMMAND, "BatchSizeType", "Fixed");
    let size = if is_fixed { size } else { (instances * size / 100).max(1) };
    let deploy = match &*text(COMMAND, "DeploymentPolicy").to_ascii_lowercase() {
        "rolling" => command * batches(size),
        "rollingwithadditionalbatch" => command * (batches(size) + 1),
        // One instance goes first, and then the rest.
        "immutable" => command * 2,
        "trafficsplitting" => {
            command * 2 + 60 * number("aws:elasticbeanstalk:trafficsplitting", "EvaluationTime", 5)
        }
        _ => command,
    };
    let replacement = match is(ROLLING, "RollingUpdateEnabled", "true") {
        true => {
            let each = seconds("Timeout", 1800).max(seconds("PauseTime", 0));
            each * batches(number(ROLLING, "MaxBatchSize", 1))
        }
        false => 0,
    };
    UPDATE_LIMIT.max(OVERHEAD + SignedDuration::from_secs(deploy.max(replacement)))
}
