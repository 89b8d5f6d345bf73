//! What there is to say about an application's files.

use super::digests::Digests;
use crate::{
    model::{
        Alert, AppRecord, FileError, Kind, Notice, Options, Template, TemplateName, Tier,
        options::{self, Context},
    },
    plan::input::PlanInput,
};

/// The errors in the manifest, and in the templates that were read, that are news.
pub fn file_errors(record: &mut AppRecord, input: &PlanInput) -> Vec<Notice> {
    let rejected = |error: &FileError| {
        let notice = Notice::new(Kind::FileRejected, error.to_string()).key(&error.file);
        Alert::new(notice, input.app.salt.digest([&error.content]))
    };
    let mut notices = Vec::from_iter(record.reported.news("manifest", input.broken.map(rejected)));
    if input.broken.is_none() {
        let names = || input.reads.templates.keys();
        let topics: Vec<_> = names().map(|name| format!("template {name}")).collect();
        record.reported.forget(|topic| match topic.split_once(' ') {
            Some(("template" | "mismatch", name)) => !names().any(|used| used.to_string() == name),
            _ => false,
        });
        for (topic, template) in topics.iter().zip(input.reads.templates.values()) {
            notices.extend(record.reported.news(topic, template.as_ref().err().map(rejected)));
        }
    }
    notices
}

/// How a saved configuration's file differs from what Beanstalk describes, if it does.
///
/// The description holds every default too, so an option that the file lacks proves nothing. It
/// shows only as a description that changes while the file does not.
pub fn mismatch(
    record: &mut AppRecord,
    name: &TemplateName,
    etag: Option<String>,
    file: &Template,
    described: &Options,
) -> Option<Alert> {
    let context = Context { tier: file.tier.unwrap_or(Tier::Web), cname: None, options: described };
    let differing: Vec<_> = (file.options.iter())
        .filter_map(|(key, value)| {
            let held = described.get(key).or_else(|| described.get(&options::alias(key)?));
            Some((key, value.as_ref()?, held))
        })
        .filter(|(key, _, held)| {
            !options::hidden(key, *held) && options::left_out(key, &context).is_none()
        })
        .filter(|(key, value, held)| !options::same(key, value, *held, &context, &|_| false))
        .map(|(key, ..)| key)
        .collect();
    let own = described.iter().filter(|(key, _)| {
        options::left_out(key, &context).is_none() && !options::platform_owned(key)
    });
    let digest = Digests(&record.salt).of_layer(own.map(|(key, value)| (key, Some(value))));
    record.described.retain(|other, (known, _)| other != name || *known == etag);
    let (_, first) = record.described.entry(name.clone()).or_insert((etag, digest.clone()));
    let what = match differing.as_slice() {
        [] if *first == digest => return None,
        [] => "in options that the file lacks".into(),
        keys => format!("in {}", options::named(keys)),
    };
    let message = format!(
        "The file of saved:{name} differs from what Beanstalk describes, {what}. Environments follow \
         the file: save the configuration again with `eb config put`"
    );
    Some(Alert::new(Notice::new(Kind::TemplateMismatch, message), differing))
}
