mod cases;
mod environments;
mod values;

use super::*;
use crate::model::option::Value;
use crate::model::{OptionKey, Options, Tier};

/// Reads `namespace:name`, where `eb:` is short for `aws:elasticbeanstalk:`.
fn key(text: &str) -> OptionKey {
    let text = text.replacen("eb:", "aws:elasticbeanstalk:", 1);
    let (namespace, name) = text.rsplit_once(':').unwrap();
    OptionKey::new(namespace, None, name)
}

fn options(pairs: &[(&str, &str)]) -> Options {
    pairs.iter().map(|(name, value)| (key(name), Value::new(*value))).collect()
}
