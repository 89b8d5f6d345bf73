//! Which values may be shown, or written to a file. A value is a secret unless it is known not to be.

use super::{kind::Kind, lookup::rule_of};
use crate::model::{OptionKey, Value};

/// The variables whose values are the ARNs of secrets.
const REFERENCES: &str = "aws:elasticbeanstalk:application:environmentsecrets";
const STATIC_FILES: &str = "aws:elasticbeanstalk:environment:proxy:staticfiles";

/// Whether a value is known to be no secret, going by its option's kind and by its own form.
pub fn is_harmless(key: &OptionKey, value: &Value) -> bool {
    let text = value.expose();
    match key.namespace.as_str() {
        REFERENCES => text.starts_with("arn:"),
        STATIC_FILES => Kind::Identifier.is_harmless(text),
        _ if is_wsgi_path(key) => Kind::Identifier.is_harmless(text),
        _ => *key == OptionKey::description() || rule_of(key).kind.is_harmless(text),
    }
}

/// Whether the option's value is to be taken out of Beanstalk's messages. One of a few fixed words is not.
pub fn may_be_secret(key: &OptionKey) -> bool {
    rule_of(key).kind != Kind::Word && !is_wsgi_path(key)
}

/// Every Python environment has this option, and its default, `application`, is in most of Beanstalk's errors.
fn is_wsgi_path(key: &OptionKey) -> bool {
    key.namespace == "aws:elasticbeanstalk:container:python" && key.name == "WSGIPath"
}

/// Whether a value looks like a password or a key, and not like a reference to one.
pub fn looks_secret(key: &OptionKey, value: &Value) -> bool {
    const NAMES: &str = "password passwd secret token apikey accesskey privatekey credential";
    let (name, text) =
        (key.name.to_lowercase().replace(['_', '-', '.'], ""), value.expose().trim());
    let is_plain = text.len() < 6
        || ["arn:", "{{resolve:", "`{", "/", "http"].iter().any(|start| text.starts_with(start));
    let user =
        text.split_once("://").and_then(|(_, rest)| rest.split('/').next()?.rsplit_once('@'));
    (!is_harmless(key, value) && !is_plain && NAMES.split(' ').any(|word| name.contains(word)))
        || user.is_some_and(|(user, _)| user.contains(':'))
        || text.contains("PRIVATE KEY-----")
        || (text.len() == 20 && text.starts_with("AKIA"))
}
