mod forms;
mod manifests;
mod path;
mod properties;
mod reference;
mod templates;

use crate::model::{config::FileError, manifest::Manifest, option::Layer, template::Template};

const MANIFEST: &str = include_str!("../../../../../tests/fixtures/files/beanpole.yml");
const TEMPLATE: &str = include_str!("../../../../../tests/fixtures/files/web.cfg.yml");

fn manifest(text: &str) -> Result<Manifest, FileError> {
    super::manifest("beanpole.yml", text.as_bytes())
}

fn template(text: &str) -> Result<Template, FileError> {
    super::template("web.cfg.yml", text.as_bytes())
}

/// A template whose variables start on line 3.
fn variables(lines: &str) -> String {
    let lines = lines.replace('\n', "\n    ");
    format!("OptionSettings:\n  aws:elasticbeanstalk:application:environment:\n    {lines}\n")
}

/// `key=value`, or the key alone for null.
fn listed(layer: &Layer) -> Vec<String> {
    let lines = layer.iter().map(|(key, value)| match value {
        Some(value) => format!("{key}={}", value.expose()),
        None => key.to_string(),
    });
    lines.collect()
}

#[track_caller]
fn assert_refused<T>(result: Result<T, FileError>, line: usize, cause: &str) {
    let Err(error) = result else { panic!("accepted, but expected line {line}: {cause}") };
    assert!(
        error.line == Some(line) && error.cause.contains(cause),
        "{error}, not {line}: {cause}"
    );
}
